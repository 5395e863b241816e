"""Finds each weight's original, under whatever name and in whatever arrangement that has it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from floatproof.catalog.errors import InputError
from floatproof.catalog.schema import LayersEntry
from floatproof.sources.checkpoints.claims import bare
from floatproof.sources.checkpoints.config import word
from floatproof.sources.checkpoints.experts import Expert, Experts, stack_names
from floatproof.sources.checkpoints.original import Original
from floatproof.sources.checkpoints.recognition import Recognition
from floatproof.sources.checkpoints.stored import Stored
from floatproof.sources.checkpoints.weight import MAX_ROW, Flaw, Weight, role_of

_OUTPUT = "lm_head.weight"
_HEADS = {"attn_q": "head_count", "attn_k": "head_count_kv"}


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
    """Why it has none, although an original was given."""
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
        self._is_converted = ours.checkpoint.is_gguf and not theirs.checkpoint.is_gguf
        self.architecture = str(next(iter(ours.checkpoint.config.at("header/general.architecture")), ""))
        kinds = {word(kind) for kind in (self.architecture, *self._said("model_type"))}
        readable = (weight for weight in theirs.weights.values() if weight.format)
        self._experts = Experts(readable, must_alternate=bool(kinds.intersection(layers.gate_up_alternate)))
        self._embedding = next((one for one in theirs.weights.values() if self._is_an_embedding(one)), None)
        self._names = self._names_in_original() if self._is_converted else {}
        self._used: Counter[str] = Counter()
        """How many values of each original are accounted for."""

    @property
    def is_certain(self) -> bool:
        """For some architectures, the converter to GGUF reshapes or offsets tensors."""
        known = (*self._layers.gguf_as_they_are, *self._layers.gguf_interleaved)
        return not self._is_converted or self.architecture in known

    def subjects(self) -> list[Subject]:
        paired = [self._subject(weight) for weight in self._ours.weights.values()]
        originals = {one.name: one.originals[0] for one in paired if one.originals}

        def with_its_group(one: Subject) -> Subject:
            others = (name for name in fused_with(one.name, self._layers) if name != one.name)
            return replace(one, fused=tuple(originals[name] for name in others if name in originals))

        return [*map(with_its_group, paired), *self._missing()]

    def _names_in_original(self) -> dict[str, str]:
        from floatproof.sources.checkpoints.gguf_file import namer

        in_file = namer(self.architecture, self._ours.weights)
        names = [_OUTPUT, *(stack for name in self._theirs.weights for stack in stack_names(name))]
        return {found: name for name in names if (found := in_file(name))}

    def _subject(self, weight: Weight) -> Subject:
        name = self._names.get(weight.name, weight.name)
        same = self._theirs.weights.get(name) or self._by_bare_name.get(bare(name))
        name = same.name if same else name
        # Configs often leave out that the output layer is the embedding again.
        if same is None and name.endswith(_OUTPUT) and False not in self._said("tie_word_embeddings"):
            same = self._embedding
        found = list(self._arrangements(name, same))
        fitting = [original for original in found if original.sides == weight.sides]
        self._account_for(same, next(iter(fitting or found), None))
        if weight.format is None or weight.sides.columns > MAX_ROW:
            ours, theirs = weight.codes, same.codes if same else None
            is_alike = ours and theirs and str(ours) == str(theirs) and not weight.other_scales
            return Subject(name, weight, same_bytes=theirs if is_alike else None)
        if not found:
            why = "its original cannot be read as floats" if same else "the original has no such tensor"
            return Subject(name, weight, unpaired=why)
        if not fitting:
            shape = list(found[0].matrices[0][0].weight.shape)
            flaw = Flaw("different_shape", f"it has the shape {list(weight.shape)}, and its original {shape}")
            return Subject(name, replace(weight, flaw=weight.flaw or flaw))
        return Subject(name, weight, tuple(one for found in fitting for one in self._orders(weight, found)))

    def _account_for(self, same: Weight | None, original: Original | None) -> None:
        for parts in original.matrices if original else ():
            for part in parts:
                self._used[part.weight.name] += len(part.rows) * part.columns
        if same:
            self._used[same.name] = same.size

    def _arrangements(self, name: str, same: Weight | None) -> Iterator[Original]:
        if expert := Expert.named(name):
            yield from self._experts.originals(expert)
        elif same and same.format and same.sides.matrices:
            yield Original.of(same)
            # A vector is a column, unless it is scaled.
            if len(same.shape) in (1, 3) or role_of(name) in self._layers.either_way:
                yield Original.of(same, is_transposed=True)

    def _orders(self, weight: Weight, original: Original) -> list[Original]:
        key = _HEADS.get(weight.name.rpartition(".")[0].rpartition(".")[2])
        if not (self._is_converted and key) or self.architecture in self._layers.gguf_as_they_are:
            return [original]
        places = (f"header/{self.architecture}.attention.{one}" for one in (key, "head_count"))
        heads = next((count for place in places for count in self._ours.checkpoint.config.at(place)), 0)
        if not isinstance(heads, int) or heads < 1 or weight.sides.rows % (2 * heads):
            return [original]
        interleaved = replace(original, head_rows=weight.sides.rows // heads)
        return [interleaved] if self.is_certain else [interleaved, original]

    def _said(self, place: str) -> list[object]:
        return self._ours.checkpoint.config.at(place) + self._theirs.checkpoint.config.at(place)

    def _is_an_embedding(self, weight: Weight) -> bool:
        return role_of(weight.name) in self._layers.embeddings

    def _missing(self) -> Iterator[Subject]:
        for name, weight in self._theirs.weights.items():
            is_optional = any(fnmatchcase(name, glob) for glob in self._layers.optional)
            lacking = weight.size - self._used[name]
            if (name in self._used and lacking <= 0) or is_optional or self._is_a_copy(weight):
                continue
            detail = "the original has it, and the checkpoint does not"
            if name in self._used:
                detail = f"the checkpoint lacks {lacking:,} of its {weight.size:,} values"
            yield Subject(name, Weight(name=name, shape=weight.shape, flaw=Flaw("missing_tensor", detail)))

    def _is_a_copy(self, weight: Weight) -> bool:
        """Of the embedding, which a library stores once."""
        ours, theirs = weight.codes, self._embedding.codes if self._embedding else None
        may_be_one = weight.name.endswith(_OUTPUT) or self._is_an_embedding(weight)
        return bool(may_be_one and ours and theirs and ours is not theirs and ours.has_the_bytes_of(theirs))
