"""What llama.cpp's converter does to the tensors of an original, as `conventions.yaml` declares it."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.schema import LayersEntry
from floatproof.sources.checkpoints.config import Config
from floatproof.sources.checkpoints.experts import stack_names
from floatproof.sources.checkpoints.original import Original, Part
from floatproof.sources.checkpoints.stored import library
from floatproof.sources.checkpoints.weight import Sides, Weight, fits_any, module_of, without_ones

NOT_CHECKED = "not_checked"
_IRREVERSIBLE = (NOT_CHECKED, "negative_exp", "split_heads", "drop_first_rows", "drop_last_rows")
_VISION_TOWER = "clip"
_HEADS = {"attn_q": "head_count", "attn_k": "head_count_kv"}
_HALVES = ("k_b_proj", "v_b_proj")
_EXP_ERROR = 2.0**-22
"""The relative error of the converter's exp: two units in the last place of float32."""
_BLOCK = re.compile(r"blk\.([0-9]{1,3})\.")


class Conversion:
    """The names and the changes that lead from a safetensors checkpoint to one GGUF file."""

    def __init__(
        self, config: Config, ours: Collection[str], theirs: Iterable[str], layers: LayersEntry
    ) -> None:
        self._config, self._layers = config, layers
        self.architecture = str(next(iter(config.at("header/general.architecture")), ""))
        self._changes = [entry for entry in layers.gguf_changes if self.architecture in entry.architectures]
        listed = (*layers.gguf_as_they_are, *layers.gguf_interleaved)
        self.is_declared = bool(self._changes) or self.architecture in listed
        in_file = namer(self.architecture, ours)
        self._names: dict[str, str] = {}
        self.nameless: set[str] = set()
        """The tensors of the original for which the gguf library has no name."""
        for name in (name for name in theirs if not self.leaves_out(name)):
            in_original = {in_file(stack): stack for stack in stack_names(name)}
            if self.change_of(name) == "split_heads":
                in_original |= {in_file(name.replace("kv_b_proj", half)): name for half in _HALVES}
            if not (any(in_original) or fits_any(name, layers.optional)):
                self.nameless.add(name)
            self._names |= {key: stack for key, stack in in_original.items() if key}
        self._names.setdefault("output", "lm_head.weight")
        self.unnamed = {
            name for name in ours if module_of(name) not in self._names and not fits_any(name, layers.extra)
        }
        """The tensors of the file that no tensor of the original is named as."""

    def name_in_original(self, name: str) -> str:
        return self._names.get(module_of(name), name)

    def leaves_out(self, name: str) -> bool:
        """Whether a tensor of the original belongs in another file, as a vision tower does."""
        return fits_any(name, self._layers.gguf_elsewhere) != (self.architecture == _VISION_TOWER)

    def change_of(self, name: str) -> str:
        return next((entry.change for entry in self._changes if fits_any(name, entry.tensors)), "none")

    def originals(self, weight: Weight, name: str, original: Original) -> Iterator[Original]:
        """The original as the converter changes it. If nothing is declared, each change is tried."""
        source = original.first.weight
        is_reshaped = without_ones(source.shape) in (without_ones(weight.shape), without_ones((weight.size,)))
        if is_reshaped and source.shape != weight.shape:
            original = Original.of(replace(source, view=weight.sides))
        is_q_or_k = _role(weight) in _HEADS
        if is_q_or_k and self.architecture in self._layers.gguf_interleaved:
            yield self._changed("interleave_heads", weight, original)
            return
        yield self._changed(self.change_of(name), weight, original)
        if not self.is_declared:
            usual = {
                "interleave_heads": is_q_or_k,
                "add_one": "norm" in name,
                "negative_exp": "A_log" in name,
                "group_qkv": "query_key_value" in name,
            }
            for change in filter(usual.get, usual):
                yield replace(self._changed(change, weight, original), undeclared=change)

    def undone(self, weight: Weight, name: str) -> Iterator[Original]:
        """A tensor of the file, with each of the converter's changes undone where that is possible."""
        if self.change_of(name) in _IRREVERSIBLE:
            return
        for changed in self.originals(weight, name, Original.of(weight)):
            if changed.function is _add_one:
                yield replace(changed, function=_subtract_one, rounding=_EXP_ERROR, underflow=_EXP_ERROR)
            elif not changed.function:
                order = None if changed.row_order is None else np.argsort(changed.row_order)
                yield replace(changed, row_order=order)

    def _changed(self, change: str, weight: Weight, original: Original) -> Original:
        part, rows = original.first, weight.sides.rows
        heads, groups = self._heads(_HEADS.get(_role(weight), "head_count")), self._heads("head_count_kv")
        if change == "add_one":
            return replace(original, function=_add_one)
        if change == "negative_exp":
            return replace(original, function=_negative_exp, rounding=_EXP_ERROR)
        if change == "interleave_heads" and not rows % (2 * heads):
            return replace(original, row_order=np.arange(rows).reshape(heads, 2, -1).swapaxes(1, 2).ravel())
        if change == "group_qkv" and not (heads % groups or rows % (heads + 2 * groups)):
            # Each group has its heads of q, one of k and one of v.
            parts = np.split(np.arange(rows).reshape(groups, heads // groups + 2, -1), [-2, -1], axis=1)
            return replace(original, row_order=np.concatenate(parts, axis=None))
        if change == "split_heads" and len(weight.shape) == 3 and not len(part.rows) % weight.shape[0]:
            return _half_of_each_head(weight, part.weight)
        if change in ("drop_first_rows", "drop_last_rows") and rows == self._rows_kept(change):
            kept = slice(rows) if change == "drop_last_rows" else slice(-rows, None)
            return Original(((part._replace(picked=kept),),))
        return original

    def _heads(self, key: str) -> int:
        places = (f"header/{self.architecture}.attention.{name}" for name in (key, "head_count"))
        heads = next((count for place in places for count in self._config.at(place)), 1)
        return heads if isinstance(heads, int) and heads > 0 else 1

    def _rows_kept(self, change: str) -> object:
        """The number of positions, or of tokens, that the header gives."""
        key = (
            f"{self.architecture}.context_length" if change == "drop_first_rows" else "tokenizer.ggml.tokens"
        )
        return next(iter(self._config.at(f"header/{key}")), None)


def _half_of_each_head(weight: Weight, source: Weight) -> Original:
    """The k or the v of DeepSeek's kv_b_proj. Each head has k's rows, stored transposed, and then v's."""
    heads, rows, columns = weight.sides
    by_head = replace(source, view=Sides(heads, source.sides.rows // heads, source.sides.columns))
    if _role(weight) == "attn_k_b":
        return Original(tuple((Part(by_head, head, True, width=columns),) for head in range(heads)))
    return Original(tuple((Part(by_head, head, picked=slice(-rows, None)),) for head in range(heads)))


def _role(weight: Weight) -> str:
    return weight.name.rpartition(".")[0].rpartition(".")[2]


def _add_one(values: Array) -> Array:
    return values + 1


def _subtract_one(values: Array) -> Array:
    return values - 1


def _negative_exp(values: Array) -> Array:
    return np.asarray(-np.exp(values))


def namer(architecture: object, names: Iterable[str]) -> Callable[[str], str | None]:
    """A function from a name in an original to that in a file which has `names`, without ".weight".

    An architecture that the library does not know gets the names of llama.
    """
    gguf = library("gguf")
    known = {name: member for member, name in gguf.MODEL_ARCH_NAMES.items()}
    blocks = max((int(match[1]) + 1 for match in map(_BLOCK.search, names) if match), default=0)
    mapping = gguf.get_tensor_name_map(known.get(str(architecture), gguf.MODEL_ARCH.LLAMA), blocks)

    def name_in_file(name: str) -> str | None:
        name = name.replace("language_model.", "").replace("dt_bias", "dt_proj.bias")
        name = name.replace("correction_bias", "correction.bias")
        for spelling in (name, f"model.{name}", name.partition(".")[2]):
            if mapped := mapping.get_name(spelling, (".weight", ".bias")):
                return str(mapped).removesuffix(".weight")
        return None

    return name_in_file
