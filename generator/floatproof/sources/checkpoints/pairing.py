"""Finds each weight's original, and the tensors of its layer that may trade factors with it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from floatproof.catalog.schema import Condition, LayersEntry
from floatproof.sources.checkpoints.config import word
from floatproof.sources.checkpoints.conversion import NOT_CHECKED, Conversion
from floatproof.sources.checkpoints.experts import Expert, Experts, with_a_matrix_for_each_expert
from floatproof.sources.checkpoints.original import Original
from floatproof.sources.checkpoints.recognition import Recognition
from floatproof.sources.checkpoints.stored import Stored
from floatproof.sources.checkpoints.weight import (
    MAX_ROW,
    Flaw,
    Weight,
    bare,
    fits_any,
    layer_prefix,
    module_of,
    role_of,
)

_OUTPUTS = ("lm_head", "proj_out", "output")


@dataclass(frozen=True)
class PairedWeight:
    """A weight with its possible originals, if any. It is all that a worker needs to audit that weight."""

    name: str
    """The original's name, if there is an original, and else the weight's."""
    weight: Weight
    originals: tuple[Original, ...] = ()
    """The originals that it may have. There are several where shapes do not tell the arrangement."""
    fused: tuple[Original, ...] = ()
    """The originals of the other weights that may share its largest magnitude."""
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
    is_uncalibrated: bool = False
    """Whether the checkpoint's other weights have shown that it is not calibrated."""
    same_bytes: Stored | None = None
    """The original's tensor, if the weight is of integers and that is of the same type and shape."""


def fused_with(name: str, layers: LayersEntry) -> list[str]:
    """The names of the weights that a loader may join this one with, itself included."""
    role = role_of(name)
    before, _, after = name.rpartition(role or ".")
    return [before + member + after for group in layers.fused if role in group for member in group]


class Pairing:
    """Gives each weight of a checkpoint its original, under whatever name and in whatever arrangement."""

    def __init__(self, ours: Recognition, theirs: Recognition, layers: LayersEntry) -> None:
        self._ours, self._theirs, self._layers = ours, theirs, layers
        theirs.checkpoint.require_whole("the original")
        self._originals, self._reverse = theirs.weights, None
        if theirs.checkpoint.is_gguf and not ours.checkpoint.is_gguf:
            self._reverse = reverse = Conversion(
                theirs.checkpoint.config, theirs.weights, ours.weights, layers
            )
            named = ((reverse.name_in_original(name), weight) for name, weight in theirs.weights.items())
            self._originals = {
                name: replace(weight, name=name) for name, weight in named if not fits_any(name, layers.extra)
            }
        self._by_bare_name = {bare(name): weight for name, weight in self._originals.items()}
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
        self._experts = Experts((weight for weight in self._originals.values() if weight.format), alternates)
        self._embedding = next(
            (weight for weight in self._originals.values() if self._is_an_embedding(weight)), None
        )
        self._unread = {
            name.rpartition(".")[0] for name, weight in ours.weights.items() if _is_unread(weight)
        }
        """The modules whose weights are in an unknown format, which has tensors of its own."""
        self.left_out = 0
        """The number of the original's tensors that belong in another GGUF file."""
        self._used: Counter[str] = Counter()
        """How many values of each original are accounted for."""

    def said(self, place: str) -> list[object]:
        """The values at a place in the checkpoint's config and in the original's."""
        return self._ours.checkpoint.config.at(place) + self._theirs.checkpoint.config.at(place)

    def holds(self, condition: Condition) -> bool:
        return any(side.checkpoint.config.holds(condition) for side in (self._ours, self._theirs))

    def paired_weights(self) -> list[PairedWeight]:
        weights = [self._paired(weight) for weight in self._ours.weights.values()]
        originals = {paired.name: paired.originals[0] for paired in weights if paired.originals}
        either_way = {
            paired.name: paired.weight.sides
            for paired in weights
            if role_of(paired.name) in self._layers.either_way
        }
        # c_attn joins q, k and v, so it has three times as many outputs as inputs.
        is_conv1d = any(sides.columns == 3 * sides.rows for sides in either_way.values())

        def with_its_group(paired: PairedWeight) -> PairedWeight:
            others = (name for name in fused_with(paired.name, self._layers) if name != paired.name)
            fused = tuple(originals[name] for name in others if name in originals)
            return replace(paired, fused=fused, inputs_are_rows=is_conv1d and paired.name in either_way)

        return [*map(with_its_group, weights), *self._missing()]

    def may_be_swapped(self) -> bool:
        """Whether only the original is quantized."""
        ours, theirs = (
            any(weight.is_quantized for weight in side.weights.values())
            for side in (self._ours, self._theirs)
        )
        return theirs and not ours

    def is_one_checkpoint(self) -> bool:
        """Whether the original is the checkpoint itself, or a copy of it whose weights are quantized."""
        ours, theirs = self._ours.checkpoint.tensors, self._theirs.checkpoint.tensors
        if not ours or ours.keys() != theirs.keys():
            return False
        if all(
            file.samefile(other) for file, other in {(ours[name].path, theirs[name].path) for name in ours}
        ):
            return True
        quantized = [weight.codes for weight in self._ours.weights.values() if weight.is_quantized]
        return bool(quantized) and all(
            stored and stored.has_the_bytes_of(theirs[stored.name]) for stored in [*quantized, *ours.values()]
        )

    def _namesake(self, name: str) -> Weight | None:
        return self._originals.get(name) or self._by_bare_name.get(bare(name))

    def _paired(self, weight: Weight) -> PairedWeight:
        name = self.conversion.name_in_original(weight.name) if self.conversion else weight.name
        same = self._namesake(name)
        if same and self._stems.get(_stem(same.name), _stem(name)) != _stem(name):
            return PairedWeight(name, weight, is_extra=True)
        name = same.name if same else name
        if Expert.named(name):
            weight = replace(weight, view=with_a_matrix_for_each_expert(replace(weight, name=name)).view)
        # Configs often leave out that the output layer is the embedding again.
        if same is None and self._may_be_tied(name) and False not in self.said("tie_word_embeddings"):
            same = self._embedding
        originals = list(self._arrangements(name, same))
        if weight.view and same and same.format and same.shape == weight.shape and weight.is_scaled:
            originals.append(Original.of(replace(same, view=weight.view)))
        if self._reverse and same and same.codes and same.format and not Expert.named(name):
            in_file = replace(same, name=same.codes.name)
            originals = list(self._reverse.undone(in_file, name))
            if not originals:
                self._account_for(same, None)
                return PairedWeight(
                    name, weight, unpaired="the GGUF converter's change to this tensor cannot be undone"
                )
            originals = [
                replace(original, matrices=Original.of(replace(same, view=weight.view or same.view)).matrices)
                for original in originals
            ]
        if self.conversion:
            originals = [
                changed
                for original in originals
                for changed in self.conversion.originals(weight, name, original)
            ]
        fitting = [original for original in originals if original.sides == weight.sides]
        self._account_for(same, next(iter(fitting or originals), None))
        if not (same or originals):
            return self._without_a_counterpart(name, weight)
        if weight.format is None or weight.sides.columns > MAX_ROW:
            ours, theirs = weight.codes, same.codes if same else None
            is_alike = ours and theirs and str(ours) == str(theirs) and not weight.other_scales
            # Packed codes have another shape than their values.
            is_packed = same and weight.size < same.size and (weight.scales or weight.flaw)
            weight = replace(weight, shape=same.shape) if same and is_packed else weight
            return PairedWeight(name, weight, same_bytes=theirs if is_alike else None)
        if self.conversion and self.conversion.change_of(name) == NOT_CHECKED:
            return PairedWeight(
                name,
                weight,
                unpaired="the converter rearranges this tensor in a way that Floatproof cannot check",
            )
        if not originals:
            return PairedWeight(name, weight, unpaired="the original tensor cannot be read as floats")
        if not fitting:
            shape, due = weight.as_stored(weight.shape), list(originals[0].first.weight.shape)
            cause = "transposed" if len(shape) == 2 and shape == due[::-1] else "different_shape"
            flaw = Flaw(cause, f"the shape is {shape}, but the original's shape is {due}")
            return PairedWeight(name, replace(weight, flaw=weight.flaw or flaw))
        is_either_way = len({original.first.is_transposed for original in originals}) > 1
        return PairedWeight(
            name,
            weight,
            tuple(fitting),
            may_be_transposed=is_either_way and not weight.view,
            is_square=len({original.first.is_transposed for original in fitting}) > 1,
        )

    def _without_a_counterpart(self, name: str, weight: Weight) -> PairedWeight:
        layers, conversion = self._layers, self.conversion
        is_a_scale = fits_any(name, layers.extra) or name.rpartition(".")[2] in layers.input_factors
        if is_a_scale and weight.codes and weight.codes.is_wide_float:
            weight = replace(weight, other_scales=(weight.codes,))
        if is_a_scale or fits_any(name, layers.optional):
            return PairedWeight(
                name, weight, declared="the convention declares that the original has no such tensor"
            )
        modules = (name.rsplit(".", depth)[0] for depth in (1, 2, 3))
        if not name.endswith((".weight", ".bias")) and self._unread.intersection(modules):
            return PairedWeight(
                name,
                weight,
                unpaired="this tensor belongs to a weight in a format that Floatproof cannot read",
            )
        if self._reverse and (self._reverse.leaves_out(name) or name in self._reverse.nameless):
            return PairedWeight(name, weight, unpaired="a GGUF original has no known place for this tensor")
        if conversion and conversion.nameless and name in conversion.unnamed:
            return PairedWeight(
                name, weight, unpaired="the gguf library does not know this tensor's name in the original"
            )
        return PairedWeight(name, weight, is_extra=True)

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

    def _missing(self) -> Iterator[PairedWeight]:
        conversion = self.conversion
        for name, weight in self._originals.items():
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
                yield PairedWeight(
                    name, absent, unpaired="the gguf library does not know this tensor's name in the file"
                )
            else:
                detail = "this tensor is in the original, but not in the checkpoint"
                if name in self._used:
                    detail = f"the checkpoint lacks {lacking:,} of this tensor's {weight.size:,} values"
                yield PairedWeight(name, replace(absent, flaw=Flaw("missing_tensor", detail)))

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


class Link(NamedTuple):
    """A partner and its readers, as `conventions.yaml` declares them for AWQ and SmoothQuant.

    The partner's rows, or a norm's values, are divided by the factors that multiply the readers' columns.
    """

    partner: str
    readers: list[str]
    """The weights that are declared to read what the partner gives."""
    undeclared: list[str]
    """The weights of its layer that could read it too, and of which nothing is declared."""


def links(paired_weights: Mapping[str, PairedWeight], layers: LayersEntry) -> list[Link]:
    """The links among the tensors of one layer. Norms come first, as their readers may be partners too."""
    readers, undeclared = defaultdict(list), []
    for name, paired in paired_weights.items():
        if len(paired.weight.shape) < 2 or name.endswith("bias") or role_of(name) in layers.embeddings:
            continue
        module = f".{module_of(name)}"
        entry = next(
            (
                rule
                for rule in layers.rescaling
                if fits_any(module, tuple(f"*.{glob}" for glob in rule.weights))
            ),
            None,
        )
        own = (f"{module_of(name)}.{suffix}" for suffix in layers.input_factors)
        candidates = (*own, *_nearest_first(name, entry.partners if entry else ()))
        if partner := next(
            (other for other in candidates if other in paired_weights and other != name), None
        ):
            readers[partner].append(name)
        elif entry is None:
            undeclared.append(paired)
    layer_links = []
    for name, paired in paired_weights.items():
        is_a_norm = len(paired.weight.shape) == 1 and name.endswith(".weight")
        others = [
            reader.name
            for reader in undeclared
            if is_a_norm and paired.weight.size == reader.weight.sides.columns
        ]
        if name in readers or others:
            layer_links.append(Link(name, readers[name], others))
    return sorted(layer_links, key=lambda link: len(paired_weights[link.partner].weight.shape) > 1)


def _nearest_first(name: str, partners: tuple[str, ...]) -> Iterator[str]:
    parts = module_of(name).split(".")
    for depth in reversed(range(len(parts))):
        for partner in partners:
            module = ".".join([*parts[:depth], partner])
            yield from (f"{module}.weight", module)
