"""The content of each vector file: chosen cases, with the exact engine's answers."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any

from floatproof.arrays.codec import WIDEN
from floatproof.arrays.packing import LAYOUTS, layouts_for, pack
from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.p3109 import DRAFT_NOTICE
from floatproof.exact import blocks
from floatproof.exact.mode import POLICIES, ROUNDINGS, STOCHASTIC, Mode, between, leeways
from floatproof.exact.number import Number, to_number
from floatproof.exact.rounding import convert, locate, number_of
from floatproof.exact.scalar import code_for, decode
from floatproof.operations import table
from floatproof.operations.convert import cases
from floatproof.operations.quantize import cases as block_cases

SCHEMA_VERSION = 1
Document = dict[str, Any]
Group = dict[str, Any]

CLASSES = {
    "zero": "Zero, with its sign.",
    "subnormal": "The exponent field is 0, so there is no hidden bit.",
    "normal": "Every other finite value.",
    "infinity": "Infinity, with its sign.",
    "nan": "Not a number. Any NaN is a right result.",
}
_TENSOR_SCALE = "0.0123"


def describe(format: AnyFormat) -> Document:
    if isinstance(format, BlockFormat):
        parts = {"element": describe(format.element), "scale": describe(format.scale)}
        return {"name": format.name, "size": format.size, **parts}
    keys = ("name", "bits", "sign_bits", "exponent_bits", "mantissa_bits", "bias", "specials")
    return {key: getattr(format, key) for key in (*keys, "has_zero", "twos_complement")}


def token(target: Format, code: int | None, other: int | None) -> str:
    """A code, `nan`, `any`, or `a|b` where a library may choose."""
    if code is None or other is None:
        return "any"
    if target.is_nan(code):
        return "nan"
    return target.hex(code) if code == other else f"{target.hex(code)}|{target.hex(other)}"


def answerer(source: Format, target: Format, mode: Mode) -> Callable[[Number, int], str]:
    """From an input and a random number to the right result, as the files write it."""
    other = between(source, target, mode._replace(leeway=leeways(target, mode.overflow)[-1]))
    mode = between(source, target, mode)

    def answer(number: Number, random: int) -> str:
        code = convert(number, target, mode, random)
        return token(target, code, convert(number, target, other, random) if other.leeway else code)

    return answer


def encode_document(source: Format, target: Format, full: bool = False, random_bits: int = 0) -> Document:
    roundings = STOCHASTIC if random_bits else ROUNDINGS
    widens = target.holds(source) and not random_bits
    whys = CLASSES if widens else cases.WHY
    if random_bits:
        inputs = cases.stochastic_inputs(source, target, random_bits)
    else:
        plain = _by_class(source) if widens else cases.encode_inputs(source, target, full)
        inputs = {why: [(code, 0) for code in codes] for why, codes in plain.items()}
    answers = [
        [answerer(source, target, Mode(r, policy, random_bits)) for r in roundings] for policy in POLICIES
    ]
    rows: dict[tuple[str, tuple[str, ...]], list[list[str]]] = {}
    for why, pairs in inputs.items():
        for code, random in pairs:
            number = number_of(code, source)
            start = [source.hex(code)] + [f"{random:0{(random_bits + 3) // 4}x}"] * bool(random_bits)
            in_range = number.denominator and 0 <= locate(number, target)[0] < target.max_rank
            results = [
                [answer(number, random) for answer in policy] for policy in answers[: 1 if in_range else 3]
            ]
            if all(result == results[0] for result in results):
                rows.setdefault((why, POLICIES), []).append(start + results[0])
            else:
                for policy, result in zip(POLICIES, results, strict=True):
                    rows.setdefault((why, (policy,)), []).append(start + result)
    groups = [
        {"why": why, "overflow": list(policies), "cases": found} for (why, policies), found in rows.items()
    ]
    extra = {"roundings": list(roundings)} | ({"random_bits": random_bits} if random_bits else {})
    return _document("encode", source, target, whys, extra, groups=groups)


def decode_document(format: Format) -> Document:
    groups = [
        {"why": kind, "cases": [[format.hex(code), _float64(number_of(code, format))] for code in codes]}
        for kind, codes in _by_class(format).items()
    ]
    return _document("decode", format, builtin("float64"), CLASSES, {}, groups=groups)


def _by_class(format: Format) -> dict[str, list[int]]:
    return cases.by_why(((decode(code, format).kind, code) for code in cases.decode_inputs(format)), CLASSES)


def dequantize_document(block: BlockFormat, target: Format, tensor_scale: float | None) -> Document:
    rows = []
    for row in table.dequantize_table(block, target, tensor_scale, None).rows:
        scale, *codes = row.inputs
        results = ["any" if kind == table.ANY else token(target, *pair) for kind, *pair in row.answers]
        rows.append([block.scale.hex(scale), _hexes(codes, block.element), results])
    tensor = None if tensor_scale is None else blocks.checked_tensor_scale(block, tensor_scale)
    groups = [{"why": "codes", **tensor_key(tensor), "cases": rows}]
    return _document("dequantize", block, target, block_cases.WHY, {}, dequantize=groups)


def block_document(source: Format, block: BlockFormat, tensor_scale: float | None = None) -> Document:
    """An NVFP4 file has groups without a tensor scale, and groups with one."""
    tensors: list[Number | None] = [None]
    if tensor_scale is not None or not block.is_mx:
        tensors.append(blocks.checked_tensor_scale(block, tensor_scale or _TENSOR_SCALE))
    layouts = [name for name in layouts_for(block.element) if name != "split_halves" or block.size % 2 == 0]
    return _document(
        "block",
        source,
        block,
        block_cases.WHY,
        {
            "scale_rules": list(blocks.scale_rules(block)),
            "layouts": {name: LAYOUTS[name] for name in layouts},
        },
        groups=[group for tensor in tensors for group in _whole_blocks(source, block, tensor)],
        scales=[_scale_sweep(source, block, tensor) for tensor in tensors],
        dequantize=[
            {"why": "codes", "cases": [_outputs(b, block) for b in block_cases.dequantize_inputs(block)]}
        ],
        packing=[_packing(block, layout) for layout in layouts],
    )


def _document(
    kind: str,
    source: AnyFormat,
    target: AnyFormat,
    whys: dict[str, str],
    extra: Document,
    **sections: list[Group],
) -> Document:
    groups = [group for section in sections.values() for group in section]
    return {
        "schema_version": SCHEMA_VERSION,
        "kind": kind,
        **({"draft": DRAFT_NOTICE} if source.draft or target.draft else {}),
        "from": describe(source),
        "to": describe(target),
        "count": sum(len(group["cases"]) for group in groups),
        **extra,
        "why": {group["why"]: whys[group["why"]] for group in groups},
        **sections,
    }


def _float64(number: Number) -> str:
    float64 = builtin("float64")
    return "nan" if number.is_nan else float64.hex(code_for(number, float64, WIDEN))


def tensor_key(tensor: Number | None) -> Group:
    float32 = builtin("float32")
    return {} if tensor is None else {"tensor_scale": float32.hex(code_for(tensor, float32, WIDEN))}


def _outputs(quantized: blocks.Block, block: BlockFormat, tensor: Number | None = None) -> list[Any]:
    values = blocks.dequantize_block(quantized, block, tensor or to_number(1))
    return [
        block.scale.hex(quantized.scale),
        _hexes(quantized.codes, block.element),
        list(map(_float64, values)),
    ]


def _hexes(codes: Iterable[int], format: Format) -> list[str]:
    return [format.hex(code) for code in codes]


def _whole_blocks(source: Format, block: BlockFormat, tensor: Number | None) -> list[Group]:
    """Rules that give the same block share its row."""
    leeway = leeways(block.element, blocks.CAST.overflow)[-1]
    conventions = {rule: blocks.tensor_for(block, rule, tensor) for rule in blocks.scale_rules(block)}
    rows: dict[tuple[str, tuple[str, ...]], list[Any]] = {}
    for why, found in block_cases.block_inputs(
        source, block, tensor.magnitude if tensor else Fraction(1)
    ).items():
        for inputs in found:
            numbers = [number_of(code, source) for code in inputs]
            rules_of: dict[tuple[int, ...], list[str]] = {}
            for rule, convention in conventions.items():
                quantized = blocks.quantize_block(numbers, block, rule, convention)
                rules_of.setdefault((quantized.scale, *quantized.codes), []).append(rule)
            for (scale, *codes), rules in rules_of.items():
                row = [_hexes(inputs, source), *_outputs(blocks.Block(scale, codes), block, tensor)]
                if block.scale.is_nan(scale):
                    row[2] = ["any"] * block.size
                elif leeway:
                    others = blocks.quantize_block(
                        numbers, block, rules[0], conventions[rules[0]], leeway
                    ).codes
                    row[2] = [token(block.element, *pair) for pair in zip(codes, others, strict=True)]
                rows.setdefault((why, tuple(rules)), []).append(row)
    return [
        {"why": why, "scale_rules": list(rules), **tensor_key(tensor), "cases": found}
        for (why, rules), found in rows.items()
    ]


def _scale_sweep(source: Format, block: BlockFormat, tensor: Number | None) -> Group:
    conventions = {rule: blocks.tensor_for(block, rule, tensor) for rule in blocks.scale_rules(block)}
    rows = []
    for amax in block_cases.amax_inputs(source, block, tensor.magnitude if tensor else Fraction(1)):
        alone = [number_of(amax, source)]
        scales = [blocks.quantize_block(alone, block, *rule).scale for rule in conventions.items()]
        rows.append([source.hex(amax), *_hexes(scales, block.scale)])
    return {"why": "amax", **tensor_key(tensor), "cases": rows}


def _packing(block: BlockFormat, layout: str) -> Group:
    rows = [
        [_hexes(codes, block.element), [f"{byte:02x}" for byte in pack(codes, block, layout)]]
        for codes in block_cases.packing_inputs(block)
    ]
    return {"why": "packing", "layout": layout, "cases": rows}
