"""Finds each weight's original, under whatever name and in whatever arrangement that has it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from floatproof.catalog.errors import InputError
from floatproof.catalog.schema import LayersEntry
from floatproof.sources.checkpoints.claims import bare
from floatproof.sources.checkpoints.experts import Expert, Experts, stack_names
from floatproof.sources.checkpoints.original import Original
from floatproof.sources.checkpoints.recognition import Recognition
from floatproof.sources.checkpoints.stored import Stored
from floatproof.sources.checkpoints.weight import Flaw, Weight

_OUTPUT = "lm_head.weight"
_EMBEDDINGS = ("embed_tokens.weight", "wte.weight", "shared.weight", "word_embeddings.weight")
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
    *before, last = name.removesuffix(".weight").split(".")
    group = next((group for group in layers.fused if last in group), ())
    return [".".join([*before, member]) + name.partition(".".join([*before, last]))[2] for member in group]


class Pairing:
    def __init__(self, ours: Recognition, theirs: Recognition, layers: LayersEntry) -> None:
        self._ours, self._theirs, self._layers = ours, theirs, layers
        if theirs.checkpoint.absent:
            name, file = next(iter(theirs.checkpoint.absent.items()))
            raise InputError(f"the original is not whole: its index puts {name} in {file}, where it is not")
        if theirs.checkpoint.is_gguf and not ours.checkpoint.is_gguf:
            raise InputError("a GGUF file can be the original only of another GGUF file")
        self._by_bare_name = {bare(name): weight for name, weight in theirs.weights.items()}
        self._experts = Experts(weight for weight in theirs.weights.values() if weight.format)
        self._is_converted = ours.checkpoint.is_gguf and not theirs.checkpoint.is_gguf
        self.architecture = str(next(iter(ours.checkpoint.config.at("header/general.architecture")), ""))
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
        if same is None and name.endswith(_OUTPUT) and self._is_tied:
            same = self._embedding
        found = list(self._arrangements(name, same))
        fitting = [original for original in found if original.sides == weight.sides]
        for part in (
            part for original in (fitting or found)[:1] for parts in original.matrices for part in parts
        ):
            self._used[part.weight.name] += len(part.rows) * part.columns
        if same:
            self._used[same.name] = same.size
        if weight.format is None or not weight.size:
            ours, theirs = weight.codes, same.codes if same else None
            is_alike = ours and theirs and str(ours) == str(theirs) and not weight.other_scales
            return Subject(name, weight, same_bytes=theirs if is_alike else None)
        if not found:
            why = (
                "its original is in no float format that can be read"
                if same
                else "the original has no such tensor"
            )
            return Subject(name, weight, unpaired=why)
        if not fitting:
            shape = list(found[0].weights[0].shape)
            flaw = Flaw("different_shape", f"it has the shape {list(weight.shape)}, and its original {shape}")
            return Subject(name, replace(weight, flaw=weight.flaw or flaw))
        return Subject(name, weight, tuple(one for found in fitting for one in self._orders(weight, found)))

    def _arrangements(self, name: str, same: Weight | None) -> Iterator[Original]:
        if expert := Expert.named(name):
            yield from self._experts.originals(expert)
        elif same and same.format and same.size:
            yield Original.of(same)
            if (
                len(same.shape) == 3
                or name.removesuffix(".weight").rpartition(".")[2] in self._layers.either_way
            ):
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

    @property
    def _is_tied(self) -> bool:
        """Whether the output layer may be the embedding again. Configs often leave out that it is."""
        said = [
            one
            for side in (self._ours, self._theirs)
            for one in side.checkpoint.config.at("tie_word_embeddings")
        ]
        return False not in said

    @property
    def _embedding(self) -> Weight | None:
        return next((one for name, one in self._theirs.weights.items() if name.endswith(_EMBEDDINGS)), None)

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
        embedding = self._embedding
        if not (weight.name.endswith((_OUTPUT, *_EMBEDDINGS)) and embedding and embedding is not weight):
            return False
        ours, theirs = weight.codes, embedding.codes
        if not (ours and theirs and ours.size == theirs.size):
            return False
        start = min(ours.size, 1 << 20)
        return bool((ours.bytes(0, start) == theirs.bytes(0, start)).all())
