"""Checks a quantizer: its scales against each rule, and its elements against the scales that it chose."""

from fractions import Fraction
from functools import lru_cache

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.arrays.codec import decode_array
from floatproof.arrays.packing import unpack
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.errors import SelfCheckError
from floatproof.catalog.format import Format
from floatproof.exact.blocks import CAST, allows_quotient, checked_tensor_scale, scale_rules, tensor_for
from floatproof.exact.mode import leeways
from floatproof.judging.judge import Groups, fingerprint_text
from floatproof.operations.convert.documents import Document, tensor_key
from floatproof.operations.convert.operation import from_hex
from floatproof.operations.parameters import Setting
from floatproof.operations.quantize.batch import Blocks, Fit
from floatproof.operations.quantize.cases import blocks_around, further_inputs
from floatproof.operations.quantize.reference import causes_for, examples_for
from floatproof.operations.quantize.specials import loss_note, lost_specials, special_blocks, special_outcome
from floatproof.operations.rounding.behaviour import describe_codes
from floatproof.operations.rounding.reference import fingerprint, mix
from floatproof.operations.task import Job
from floatproof.reports.schema import Result
from floatproof.sources.long_call import check_long_call
from floatproof.targets.answers import Session
from floatproof.vectors import files
from floatproof.workers.binding import call, call_with_unspecified
from floatproof.workers.worker import Host


def check_quantizer(host: Host, job: Job, strict: bool) -> Result:
    source, block, setting = job.source, job.target, job.setting
    assert isinstance(source, Format) and isinstance(block, BlockFormat)
    placements = host.prepare(job)
    scalings = [
        Scaling(block, rule, source, float(tensor_for(block, rule, setting.tensor_scale).magnitude))
        for rule in scale_rules(block)
    ]
    golden = _golden_inputs(files.load_block(source, block, setting.tensor_scale), source, scalings, setting)
    scalings += [
        Scaling(block, rule, source, by_quotient=True)
        for rule in scale_rules(block)
        if allows_quotient(source, block, rule)
    ]
    free = {
        name: rows
        for name, rows in special_blocks(decode_array(golden, source)).items()
        if not strict and not (name == "nan" and block.element.has_nan)
    }
    rows, outputs, raised = call_with_unspecified(host, job, [golden], free)
    further = _further_inputs(source, block, setting.tensor_scale)
    # Shorter than the first call, so that the buffers and the timeout which served it serve these.
    step = len(rows) // 2
    calls = [call(host, job, [further[start : start + step]]) for start in range(0, len(further), step)]
    scales, stored = (np.concatenate(parts) for parts in zip(outputs, *calls, strict=True))
    codes = unpack(np.minimum(stored, 255), block, setting.layout, block.size) if setting.layout else stored
    blocks = Blocks(source, block, np.concatenate([golden[rows], further]), scales, codes)

    fit, *as_good = _best_fits(blocks, scalings, setting)
    lost = lost_specials(blocks, strict)
    parts = {"scale": fit.wrong_scale, "elements": fit.wrong_lanes.any(axis=1), "nan_or_infinity": lost}
    wrong = fit.wrong | lost
    result = job.result(
        "fail" if wrong.any() else "pass",
        rounding=CAST.rounding,
        overflow=[CAST.overflow],
        scale_rule=list(dict.fromkeys(one.scaling.rule for one in (fit, *as_good))),
        checked=len(scales),
        mismatches=int(wrong.sum()),
    )
    _describe(result, blocks, fit, set(free), raised)
    if wrong.any():
        wrong_parts = {part: where for part, where in parts.items() if where.any()}
        _explain(host, job, result, blocks, fit, wrong_parts, scalings)
        # One more, so that it is never taken for a former one.
        result.fingerprint = fingerprint_text(_fingerprint(blocks, wrong) + 1)
    else:
        judged = blocks.has_scale & (blocks.amax > 0)
        check_long_call(
            host, job, placements, [blocks.inputs[judged]], [scales[judged], stored[judged]], result
        )
    # A fault that only the further cases show is no former one.
    if wrong[: len(rows)].any() or (fit.scaling.by_quotient and not result.deviates):
        result.former_fingerprints = _former_fingerprints(blocks.first(len(rows)), scalings, setting, strict)
    return result


def _best_fits(blocks: Blocks, scalings: list[Scaling], setting: Setting) -> list[Fit]:
    modes = [CAST._replace(leeway=leeway) for leeway in leeways(blocks.block.element, CAST.overflow)]
    allowed = [scaling for scaling in scalings if setting.scale_rule in (None, scaling.rule)]
    fits = [Fit(blocks, scaling, mode) for scaling in allowed for mode in modes]
    least = min(fit.badness for fit in fits)
    return [fit for fit in fits if fit.badness == least]


def _fingerprint(blocks: Blocks, wrong: Array) -> int:
    keys = mix(blocks.inputs[wrong].astype(np.uint64)) + mix(blocks.scales[wrong, None].astype(np.uint64))
    return fingerprint(keys, blocks.codes[wrong], blocks.block.element)


def _former_fingerprints(
    golden: Blocks, scalings: list[Scaling], setting: Setting, strict: bool
) -> list[str]:
    """The first release ran the golden file's blocks alone, and knew only the exact rules."""
    fit = _best_fits(golden, [scaling for scaling in scalings if not scaling.by_quotient], setting)[0]
    wrong = fit.wrong | lost_specials(golden, strict)
    return [fingerprint_text(_fingerprint(golden, wrong))] if wrong.any() else []


def _describe(result: Result, blocks: Blocks, fit: Fit, free: set[str], raised: dict[str, str]) -> None:
    """What it does where it has a choice."""
    zero_scales = set(blocks.scales[blocks.amax == 0].tolist())
    result.behaviour = {"zero_block": "scale " + describe_codes(zero_scales, blocks.block.scale)}
    if fit.scaling.by_quotient:
        result.behaviour["scale"] = "from a float32 quotient"
    for name, rows in special_blocks(blocks.values).items():
        if name not in raised:
            seen = result.unspecified if name in free else result.behaviour
            seen[name] = special_outcome(blocks, rows)
        if name in free and (note := loss_note(blocks, name, rows)):
            result.notes.append(note)
    result.unspecified |= raised


def _explain(
    host: Host,
    job: Job,
    result: Result,
    blocks: Blocks,
    fit: Fit,
    parts: dict[str, Array],
    scalings: list[Scaling],
) -> None:
    """The result gets a cause only if each part that is wrong has one."""
    words: list[str] = []
    names: list[str] = []
    for part, where in parts.items():
        causes = causes_for(blocks, fit, part, where, scalings, job.setting) or {}
        words.append(f"{part}: {'; '.join(causes.values()) or 'no model fits'}")
        names += causes
        groups = Groups(blocks.source)
        groups.add(part, (blocks.inputs[where] & blocks.source.rank_mask).max(axis=1))
        result.groups += [
            group.model_copy(update={"cause": "+".join(causes) or None}) for group in groups.listed()
        ]
        for row, example in examples_for(blocks, fit, part, where):
            example.snippet = host.run(Session.snippet, job, [blocks.inputs[row : row + 1]])
            result.examples.append(example)
    result.detail = ". ".join(words)
    result.cause = "+".join(dict.fromkeys(names)) if all(group.cause for group in result.groups) else None


def _golden_inputs(document: Document, source: Format, scalings: list[Scaling], setting: Setting) -> Array:
    """The file's whole blocks and one for each amax of its sweep, once the array path has matched them."""
    block = scalings[0].block
    tensor = None if setting.tensor_scale is None else checked_tensor_scale(block, setting.tensor_scale)
    wanted = tensor_key(tensor).get("tensor_scale")
    groups = [group for group in document["groups"] if group.get("tensor_scale") == wanted]
    (sweep,) = (group["cases"] for group in document["scales"] if group.get("tensor_scale") == wanted)
    amax = from_hex((row[0] for row in sweep), source.bits)

    def table(rows: list[list[str]], bits: int) -> Array:
        words = (word.partition("|")[0].replace("any", "0") for row in rows for word in row)
        return from_hex(words, bits).reshape(len(rows), -1)

    for index, scaling in enumerate(scalings, 1):
        cases = [case for group in groups if scaling.rule in group["scale_rules"] for case in group["cases"]]
        whole = table([case[0] for case in cases], source.bits)
        with np.errstate(all="ignore"):
            values, alone = (decode_array(codes, source).astype(scaling.dtype) for codes in (whole, amax))
        scales = scaling.scales(scaling.amax(values))
        found = np.column_stack([scales, scaling.elements(values, scales)])
        swept = np.array_equal(scaling.scales(alone), from_hex((row[index] for row in sweep), 8))
        if not swept or not np.array_equal(found, table([[case[1], *case[2]] for case in cases], 8)):
            raise SelfCheckError(f"Floatproof's array path contradicts its vectors for {block.name}")
    built = blocks_around(amax.tolist(), source, block.size)
    return np.concatenate([whole, np.array(built, unsigned(source.bits))])


@lru_cache(maxsize=4)
def _further_inputs(source: Format, block: BlockFormat, tensor_scale: float | None) -> Array:
    tensor = Fraction(1) if tensor_scale is None else checked_tensor_scale(block, tensor_scale).magnitude
    rows = [inputs for found in further_inputs(source, block, tensor).values() for inputs in found]
    return np.array(rows, unsigned(source.bits)).reshape(-1, block.size)
