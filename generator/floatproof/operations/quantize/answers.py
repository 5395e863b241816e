"""The exact engine's answers for blocks: as tables, and as JSON."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from floatproof.arrays.codec import WIDEN
from floatproof.arrays.packing import LAYOUTS, layouts_for, pack
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.recipe import Recipe
from floatproof.exact import blocks
from floatproof.exact.blocks import Block, Quantizer
from floatproof.exact.mode import leeways
from floatproof.exact.number import Number, to_number
from floatproof.exact.recipes import CAST
from floatproof.exact.rounding import number_of
from floatproof.exact.scalar import code_for
from floatproof.operations import golden
from floatproof.operations.golden import Document
from floatproof.operations.quantize import cases
from floatproof.operations.quantize.task import BlockTask, factor
from floatproof.operations.table import ANY, CODE, Answer, Row, Table, answerer, bits_of_each_code

_TENSOR_SCALE = "0.0123"


def quantize_table(task: BlockTask, source: Format, recipe: Recipe, full: bool) -> Table:
    block, tensor = task.block, task.tensor
    quantizer, variant = Quantizer(block, recipe, source), blocks.variant_for(source, block, recipe)
    lenient = Quantizer(block, variant, source) if variant else quantizer
    amax = cases.blocks_around(cases.amax_inputs(source, block, factor(tensor)), source, block.size)
    chosen = cases.block_inputs(source, block, factor(tensor)) | {"amax": amax}
    chosen |= cases.further_inputs(source, block, factor(tensor), full)
    convention, rows = quantizer.tensor_for(tensor), []
    for why, found in chosen.items():
        for inputs in found:
            numbers = [number_of(code, source) for code in inputs]
            right, other = _quantized(numbers, quantizer, lenient, convention)
            answers = _answers(right, other, block, task.parameters.layout)
            rows.append(Row(why, list(inputs), answers, numbers, _values(right, block, tensor)))
    return Table(bits_of_each_code(task.operands), bits_of_each_code(task.results), None, rows)


def dequantize_table(task: BlockTask, to: Format) -> Table:
    block, answer_for, rows = task.block, answerer(to, WIDEN), []
    for quantized in cases.dequantize_inputs(block):
        values = _values(quantized, block, task.tensor)
        is_beyond = [value.value and not to.min_positive <= value.magnitude <= to.max for value in values]
        pairs = zip(values, is_beyond, strict=True)
        answers = [Answer(ANY, 0, 0) if beyond else answer_for(value, 0) for value, beyond in pairs]
        inputs = [quantized.scale, *_stored(quantized.codes, block, task.parameters.layout)]
        elements = [number_of(code, block.element) for code in quantized.codes]
        rows.append(
            Row("codes", inputs, answers, [number_of(quantized.scale, block.scale), *elements], values)
        )
    return Table(bits_of_each_code(task.operands), bits_of_each_code(task.results), to, rows)


def dequantize_document(task: BlockTask, to: Format) -> Document:
    block = task.block
    rows = [
        [
            block.scale.hex(quantized.scale),
            _hexes(quantized.codes, block.element),
            [answer.token(to.bits) for answer in row.answers],
        ]
        for quantized, row in zip(cases.dequantize_inputs(block), task.table(full=False).rows, strict=True)
    ]
    groups = [{"why": "codes", **tensor_key(task.tensor), "cases": rows}]
    return golden.new_document("dequantize", (block,), to, cases.WHY, {}, dequantize=groups)


@lru_cache(maxsize=2)
def load_block(source: Format, block: BlockFormat, tensor: Number | None = None) -> Document:
    """A block format's committed file or, where there is none, the same cases made in memory."""
    has_file = source == builtin("float32") and tensor is None
    saved = golden.saved(golden.format_path(block), block) if has_file else None
    return saved or block_document(source, block, tensor)


def block_document(source: Format, block: BlockFormat, tensor: Number | None = None) -> Document:
    """A block format's golden file. NVFP4's has groups without a tensor scale, and groups with one."""
    tensors = [None] if block.is_mx else [None, tensor or blocks.checked_tensor_scale(block, _TENSOR_SCALE)]
    layouts = [name for name in layouts_for(block.element) if name != "split_halves" or block.size % 2 == 0]
    extra = {
        "scale_rules": [recipe.name for recipe in block.golden_recipes],
        "layouts": {name: LAYOUTS[name] for name in layouts},
    }
    decoded = [
        [
            block.scale.hex(quantized.scale),
            _hexes(quantized.codes, block.element),
            _float64s(quantized, block, None),
        ]
        for quantized in cases.dequantize_inputs(block)
    ]
    return golden.new_document(
        "block",
        (source,),
        block,
        cases.WHY,
        extra,
        groups=[group for tensor in tensors for group in _whole_blocks(source, block, tensor)],
        scales=[_scale_sweep(source, block, tensor) for tensor in tensors],
        dequantize=[{"why": "codes", "cases": decoded}],
        packing=[_packing(block, layout) for layout in layouts],
    )


def tensor_key(tensor: Number | None) -> Document:
    float32 = builtin("float32")
    return {} if tensor is None else {"tensor_scale": float32.hex(code_for(tensor, float32, WIDEN))}


def _quantized(
    numbers: list[Number], quantizer: Quantizer, lenient: Quantizer, convention: Number
) -> tuple[Block, Block]:
    """The right block, and the one that a library may give instead."""
    right = quantizer.block(numbers, convention)
    leeway = leeways(quantizer.format.element, CAST.overflow)[-1]
    if not leeway and lenient is quantizer:
        return right, right
    return right, lenient.block(numbers, convention, leeway)


def _conventions(source: Format, block: BlockFormat, tensor: Number | None) -> dict[Quantizer, Number]:
    """The tensor scale as each of the file's rules holds it."""
    quantizers = [Quantizer(block, recipe, source) for recipe in block.golden_recipes]
    return {quantizer: quantizer.tensor_for(tensor) for quantizer in quantizers}


def _answers(right: Block, other: Block, block: BlockFormat, layout: str | None = None) -> list[Answer]:
    kind = ANY if block.scale.is_nan(right.scale) else CODE
    pairs = zip(_stored(right.codes, block, layout), _stored(other.codes, block, layout), strict=True)
    return [Answer(CODE, right.scale, other.scale), *(Answer(kind, *pair) for pair in pairs)]


def _values(quantized: Block, block: BlockFormat, tensor: Number | None) -> list[Number]:
    return blocks.dequantize_block(quantized, block, tensor or to_number(1))


def _whole_blocks(source: Format, block: BlockFormat, tensor: Number | None) -> Iterator[Document]:
    """The file's groups of whole blocks. Rules that give the same block share its row."""
    conventions = _conventions(source, block, tensor)
    rows: dict[tuple[str, tuple[str, ...]], list[Any]] = {}
    for why, found in cases.block_inputs(source, block, factor(tensor)).items():
        for inputs in found:
            numbers = [number_of(code, source) for code in inputs]
            alike: dict[tuple[int, ...], tuple[Block, Block, list[str]]] = {}
            for quantizer, convention in conventions.items():
                right, other = _quantized(numbers, quantizer, quantizer, convention)
                alike.setdefault((right.scale, *right.codes), (right, other, []))[2].append(
                    quantizer.recipe.name
                )
            for right, other, rules in alike.values():
                scale, *elements = _answers(right, other, block)
                tokens = [answer.token(block.element.bits) for answer in elements]
                row = [
                    _hexes(inputs, source),
                    scale.token(block.scale.bits),
                    tokens,
                    _float64s(right, block, tensor),
                ]
                rows.setdefault((why, tuple(rules)), []).append(row)
    for (why, shared), listed in rows.items():
        yield {"why": why, "scale_rules": list(shared), **tensor_key(tensor), "cases": listed}


def _scale_sweep(source: Format, block: BlockFormat, tensor: Number | None) -> Document:
    conventions = _conventions(source, block, tensor)
    rows = []
    for amax in cases.amax_inputs(source, block, factor(tensor)):
        alone = number_of(amax, source)
        scales = [quantizer.scale(alone, convention) for quantizer, convention in conventions.items()]
        rows.append([source.hex(amax), *_hexes(scales, block.scale)])
    return {"why": "amax", **tensor_key(tensor), "cases": rows}


def _packing(block: BlockFormat, layout: str) -> Document:
    rows = [
        [_hexes(codes, block.element), [f"{byte:02x}" for byte in pack(codes, block, layout)]]
        for codes in cases.packing_inputs(block)
    ]
    return {"why": "packing", "layout": layout, "cases": rows}


def _float64s(quantized: Block, block: BlockFormat, tensor: Number | None) -> list[str]:
    return list(map(golden.float64_token, _values(quantized, block, tensor)))


def _hexes(codes: Iterable[int], format: Format) -> list[str]:
    return [format.hex(code) for code in codes]


def _stored(codes: list[int], block: BlockFormat, layout: str | None) -> list[int]:
    return pack(codes, block, layout).tolist() if layout else codes
