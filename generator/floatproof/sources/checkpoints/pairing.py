"""Finds each weight's original, under whatever name and in whatever arrangement that has it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from floatproof.catalog.errors import InputError
from floatproof.catalog.schema import Condition, LayersEntry
from floatproof.sources.checkpoints.claims import bare, fits_any
from floatproof.sources.checkpoints.config import word
from floatproof.sources.checkpoints.conversion import NOT_CHECKED, Conversion
from floatproof.sources.checkpoints.experts import Expert, Experts, with_a_matrix_for_each_expert
from floatproof.sources.checkpoints.original import Original
from floatproof.sources.checkpoints.recognition import Recognition
from floatproof.sources.checkpoints.stored import Stored
from floatproof.sources.checkpoints.weight import MAX_ROW, Flaw, Weight, layer_prefix, role_of

_OUTPUTS = ("lm_head", "proj_out", "output")


@dataclass(frozen=True)
class Subject:
    """All that it takes to audit one weight, in any process."""

    name: str
    """The original's, if there is one."""
    weight: Weight
    originals: tuple[Original, ...] = ()
    """Several, where shapes do not tell the arrangement."""
    fused: tuple[Original, ...] = ()
    """Those of the other weights that may share its largest magnitude."""
    unpaired: str = ""
    """Why it cannot be compared, although an original was given."""
    declared: str = ""
    """Why it has no counterpart, where the convention says that it has none."""
    is_extra: bool = False
    """Whether the original lacks it, and nothing says that it should."""
    may_be_transposed: bool = False
    """Whether writers store such a weight either way round."""
    is_square: bool = False
    """Whether it fits its original either way round."""
    inputs_are_rows: bool = False
    """Whether it is stored as [in, out], as GPT-2's Conv1D weights are."""
    is_plain: bool = False
    """Whether the checkpoint's other weights have shown that it is not calibrated."""
    same_bytes: Stored | None = None
    """For integers: the original's tensor, if that is of the same type and shape."""


def fused_with(name: str, layers: LayersEntry) -> list[str]:
    """The names of the weights that a loader may join this one with, itself included."""
    role = role_of(name)
    before, _, after = name.rpartition(role or ".")
    return [before + member + after for group in layers.fused if role in group for member in group]


class Pairing:
    def __init__(self, ours: Recognition, theirs: Recognition, layers: LayersEntry) -> None:
        self._ours, self._theirs, self._layers = ours, theirs, layers
        theirs.checkpoint.require_whole("the original")
        if theirs.checkpoint.is_gguf and not ours.checkpoint.is_gguf:
            raise InputError("a GGUF file can be the original only of another GGUF file")
        self._by_bare_name = {bare(name): weight for name, weight in theirs.weights.items()}
        namesakes = ((name, self._namesake(name)) for name in ours.weights)
        uses = Counter((_stem(same.name), _stem(name)) for name, same in namesakes if same)
        self._stems = dict(stems for stems, _ in reversed(uses.most_common()))
        """How the checkpoint spells each prefix of the original's layers. A loader takes one spelling."""
        self.conversion = None
        if ours.checkpoint.is_gguf and not theirs.checkpoint.is_gguf:
            self.conversion = Conversion(ours.checkpoint.config, ours.weights, theirs.weights, layers)
        self.model_types = set(map(word, self.said("model_type") + self.said("header/general.architecture")))
        alternates = (
            bool(self.model_types.intersection(layers.gate_up_alternate)) if self.model_types else None
        )
        self._experts = Experts((weight for weight in theirs.weights.values() if weight.format), alternates)
        self._embedding = next((one for one in theirs.weights.values() if self._is_an_embedding(one)), None)
        self._unread = {
            name.rpartition(".")[0] for name, weight in ours.weights.items() if _is_unread(weight)
        }
        """The modules whose weights are in an integer format, which has tensors of its own."""
        self.left_out = 0
        """The number of the original's tensors that belong in another GGUF file."""
        self._used: Counter[str] = Counter()
        """How many values of each original are accounted for."""

    def said(self, place: str) -> list[object]:
        """What either config has at a place."""
        return self._ours.checkpoint.config.at(place) + self._theirs.checkpoint.config.at(place)

    def holds(self, condition: Condition) -> bool:
        return any(side.checkpoint.config.holds(condition) for side in (self._ours, self._theirs))

    def subjects(self) -> list[Subject]:
        paired = [self._subject(weight) for weight in self._ours.weights.values()]
        originals = {one.name: one.originals[0] for one in paired if one.originals}
        either_way = {
            one.name: one.weight.sides for one in paired if role_of(one.name) in self._layers.either_way
        }
        # c_attn joins q, k and v, so it has three times as many outputs as inputs.
        is_conv1d = any(sides.columns == 3 * sides.rows for sides in either_way.values())

        def with_its_group(one: Subject) -> Subject:
            others = (name for name in fused_with(one.name, self._layers) if name != one.name)
            fused = tuple(originals[name] for name in others if name in originals)
            return replace(one, fused=fused, inputs_are_rows=is_conv1d and one.name in either_way)

        return [*map(with_its_group, paired), *self._missing()]

    def may_be_swapped(self) -> bool:
        """Whether only the original is quantized."""
        ours, theirs = (
            any(one.is_quantized for one in side.weights.values()) for side in (self._ours, self._theirs)
        )
        return theirs and not ours

    def is_one_checkpoint(self) -> bool:
        """Whether the original is the checkpoint itself, or a copy of it whose weights are quantized."""
        ours, theirs = self._ours.checkpoint.tensors, self._theirs.checkpoint.tensors
        if not ours or ours.keys() != theirs.keys():
            return False
        if all(one.samefile(other) for one, other in {(ours[name].path, theirs[name].path) for name in ours}):
            return True
        quantized = [weight.codes for weight in self._ours.weights.values() if weight.is_quantized]
        return bool(quantized) and all(
            one and one.has_the_bytes_of(theirs[one.name]) for one in [*quantized, *ours.values()]
        )

    def _namesake(self, name: str) -> Weight | None:
        return self._theirs.weights.get(name) or self._by_bare_name.get(bare(name))

    def _subject(self, weight: Weight) -> Subject:
        name = self.conversion.name_in_original(weight.name) if self.conversion else weight.name
        same = self._namesake(name)
        if same and self._stems.get(_stem(same.name), _stem(name)) != _stem(name):
            return Subject(name, weight, is_extra=True)
        name = same.name if same else name
        if Expert.named(name):
            weight = replace(weight, view=with_a_matrix_for_each_expert(replace(weight, name=name)).view)
        # Configs often leave out that the output layer is the embedding again.
        if same is None and self._may_be_tied(name) and False not in self.said("tie_word_embeddings"):
            same = self._embedding
        found = list(self._arrangements(name, same))
        if self.conversion:
            found = [one for each in found for one in self.conversion.originals(weight, name, each)]
        fitting = [original for original in found if original.sides == weight.sides]
        self._account_for(same, next(iter(fitting or found), None))
        if not (same or found):
            return self._without_a_counterpart(name, weight)
        if weight.format is None or weight.sides.columns > MAX_ROW:
            ours, theirs = weight.codes, same.codes if same else None
            is_alike = ours and theirs and str(ours) == str(theirs) and not weight.other_scales
            # Packed codes have another shape than their values.
            is_packed = same and weight.size < same.size and weight.scales
            weight = replace(weight, shape=same.shape) if same and is_packed else weight
            return Subject(name, weight, same_bytes=theirs if is_alike else None)
        if self.conversion and self.conversion.change_of(name) == NOT_CHECKED:
            return Subject(name, weight, unpaired="the converter rearranges it in a way that is not checked")
        if not found:
            return Subject(name, weight, unpaired="its original cannot be read as floats")
        if not fitting:
            shape, due = weight.as_stored(weight.shape), list(found[0].first.weight.shape)
            cause = "transposed" if len(shape) == 2 and shape == due[::-1] else "different_shape"
            flaw = Flaw(cause, f"it has the shape {shape}, and its original {due}")
            return Subject(name, replace(weight, flaw=weight.flaw or flaw))
        is_either_way = len({original.first.is_transposed for original in found}) > 1
        return Subject(
            name,
            weight,
            tuple(fitting),
            may_be_transposed=is_either_way and not weight.view,
            is_square=len({original.first.is_transposed for original in fitting}) > 1,
        )

    def _without_a_counterpart(self, name: str, weight: Weight) -> Subject:
        layers, conversion = self._layers, self.conversion
        is_a_scale = fits_any(name, layers.extra) or name.rpartition(".")[2] in layers.input_factors
        if is_a_scale and weight.codes and weight.codes.is_wide_float:
            weight = replace(weight, other_scales=(weight.codes,))
        if is_a_scale or fits_any(name, layers.optional):
            return Subject(
                name, weight, declared="the convention declares that the original has no such tensor"
            )
        modules = (name.rsplit(".", depth)[0] for depth in (1, 2, 3))
        if not name.endswith((".weight", ".bias")) and self._unread.intersection(modules):
            return Subject(name, weight, unpaired="it belongs to a weight in an integer format")
        if conversion and conversion.nameless and name in conversion.unnamed:
            return Subject(name, weight, unpaired="the gguf library does not know its name in the original")
        return Subject(name, weight, is_extra=True)

    def _account_for(self, same: Weight | None, original: Original | None) -> None:
        parts = [part for parts in original.matrices for part in parts] if original else []
        for part in parts:
            self._used[part.weight.name] += len(part.rows) * part.columns
        # A tensor that a converter splits is accounted for by its parts.
        if same and not (self.conversion and self.conversion.change_of(same.name) == "split_heads"):
            self._used[same.name] = same.size

    def _arrangements(self, name: str, same: Weight | None) -> Iterator[Original]:
        if expert := Expert.named(name):
            yield from self._experts.originals(expert)
        elif same and same.format and same.sides.matrices:
            is_either_way = role_of(name) in self._layers.either_way and len(same.shape) == 2
            yield Original.of(same)
            # A vector is a column, unless it is scaled.
            if len(same.shape) in (1, 3) or is_either_way:
                yield Original.of(same, is_transposed=True)

    def _is_an_embedding(self, weight: Weight) -> bool:
        return role_of(weight.name) in self._layers.embeddings

    def _may_be_tied(self, name: str) -> bool:
        is_outside_the_layers = not any(part.isdigit() for part in name.split("."))
        return is_outside_the_layers and role_of(name) in (*_OUTPUTS, *self._layers.embeddings)

    def _missing(self) -> Iterator[Subject]:
        conversion = self.conversion
        for name, weight in self._theirs.weights.items():
            lacking, absent = weight.size - self._used[name], Weight(name=name, shape=weight.shape)
            if (
                (name in self._used and lacking <= 0)
                or fits_any(name, self._layers.optional)
                or self._is_a_copy(weight)
            ):
                continue
            if conversion and conversion.leaves_out(name):
                self.left_out += 1
            elif conversion and name in conversion.nameless and conversion.unnamed:
                yield Subject(name, absent, unpaired="the gguf library does not know its name in the file")
            else:
                detail = "the original has it, and the checkpoint does not"
                if name in self._used:
                    detail = f"the checkpoint lacks {lacking:,} of its {weight.size:,} values"
                yield Subject(name, replace(absent, flaw=Flaw("missing_tensor", detail)))

    def _is_a_copy(self, weight: Weight) -> bool:
        """Whether a tensor repeats the embedding, which a library stores once."""
        ours, theirs = weight.codes, self._embedding.codes if self._embedding else None
        if not (self._may_be_tied(weight.name) and ours and theirs and self._embedding):
            return False
        if role_of(weight.name) in _OUTPUTS and set(map(word, self.said("tie_word_embeddings"))) == {"false"}:
            return False
        return self._embedding.name in self._used and ours.has_the_bytes_of(theirs)


def _stem(name: str) -> str:
    return layer_prefix(name).rstrip(".0123456789")


def _is_unread(weight: Weight) -> bool:
    return weight.format is None and weight.is_quantized
