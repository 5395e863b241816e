"""The operation of a dequantizer of raw blocks, such as those of GGUF's Q4_K."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property, partial
from typing import cast

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.arrays.codec import WIDEN
from floatproof.arrays.integers import IntegerRows, encoded, from_blocks, to_blocks
from floatproof.arrays.magnitudes import nearest_codes
from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import Catalog, builtin
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.exact.integers import block_values, field_codes
from floatproof.exact.number import to_number
from floatproof.exact.recipes import IEEE
from floatproof.operations import golden
from floatproof.operations.batch import Batch, Column, Sources
from floatproof.operations.bounded.comparison import Output
from floatproof.operations.codes import fingerprint, hex_words, low_bit_values, mix, ranges_text, value_text
from floatproof.operations.diagnosis import Model
from floatproof.operations.draws import Draws
from floatproof.operations.evidence import Evidence
from floatproof.operations.integers.bounds import value_range
from floatproof.operations.integers.columns import BLOCKS, random_fields
from floatproof.operations.integers.misreadings import integer_misreadings
from floatproof.operations.parameters import KERNEL_OPTIONS, TENSOR_OPTIONS, Options, Parameters
from floatproof.operations.reference import Reference
from floatproof.operations.table import Answer, Row, Table, answerer, bits_of_each_code
from floatproof.operations.task import OF_CASTS, Task
from floatproof.reports.schema import CONVERT, Example

WHY = {
    "random": "Random codes in every field. Each second block has the opposite bits, but for the exponents.",
    "extremes": "The least and the greatest code of each integer field, under a scale of 1.",
    "exponents": "Each float field with exponents from the least to the greatest, and as a zero.",
}
_RANDOM_PAIRS, _EXPONENTS, _FURTHER_VALUES = 12, 32, 1 << 17
_PART = "values"


class DequantizeBlocks(Task):
    op, noun, method = CONVERT, "conversion", "dequantize_blocks"
    source: IntegerFormat
    to: Format

    @classmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool:
        has_blocks = len(sources) == 1 and isinstance(sources[0], IntegerFormat) and bool(sources[0].pieces)
        return has_blocks and isinstance(to, Format) and to.has_inf and bool(to.sign_bits)

    @classmethod
    def is_meant(cls, sources: Sources, to: AnyFormat, options: Options) -> bool:
        return not any(map(options.get, (*TENSOR_OPTIONS, "layout")))

    @classmethod
    def read_parameters(cls, sources: Sources, to: Format, options: Options) -> Parameters:
        to.require_float64_range()
        if rule := options.get("scale_rule"):
            cast(IntegerFormat, sources[0]).recipe(rule)
        return Parameters.read(options)

    @classmethod
    def pinned_files(cls, catalog: Catalog) -> dict[str, Callable[[], golden.Document]]:
        tasks = (
            cls.of((format,), builtin("float32"), {}) for format in catalog.integers.values() if format.pieces
        )
        return {golden.format_path(task.source): partial(task.document, full=False) for task in tasks}

    @cached_property
    def operands(self) -> list[Column]:
        return [Column(BLOCKS, None, 8, self.source.block_bytes)]

    @cached_property
    def results(self) -> list[Column]:
        return [Column("output", self.to, self.to.bits, self.source.multiple)]

    def cases(self) -> list[Batch]:
        """The golden blocks, and many more random ones."""
        format = self.source
        further = random_fields(format, (_FURTHER_VALUES // format.multiple, format.multiple), Draws(1))
        blocks = np.concatenate([*golden_blocks(format).values(), to_blocks(further, format)])
        return [self.batch(blocks=blocks)]

    def references(self, flags: bool = False) -> list["BlockReference"]:
        return [BlockReference(self)]

    def table(self, full: bool) -> Table:
        answer_for, rows = answerer(self.to, WIDEN), []
        either_zero = Answer(0, 0, self.to.code_of(True, 0))
        for why, blocks in golden_blocks(self.source).items():
            for block in map(bytes, blocks):
                values = [to_number(value) for value in _exact_values(block, self.source)]
                answers = [answer_for(value, 0) if value.numerator else either_zero for value in values]
                rows.append(Row(why, list(block), answers, [], values))
        bits = bits_of_each_code(self.operands), bits_of_each_code(self.results)
        legend = "A case has the bytes of one block as its input, and the bits of each value as its results."
        return Table(*bits, self.to, rows, (BLOCKS,), legend=(legend,))

    def document(self, full: bool) -> golden.Document:
        groups: dict[str, list[object]] = {}
        for row in self.table(full).rows:
            case = [bytes(row.inputs).hex(), [answer.token(self.to.bits) for answer in row.answers]]
            groups.setdefault(row.why, []).append(case)
        listed = [{"why": why, "cases": cases} for why, cases in groups.items()]
        return golden.new_document("raw_blocks", self.sources, self.to, WHY, {}, groups=listed)

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        return super().idle_options() | dict.fromkeys(
            (*OF_CASTS, *KERNEL_OPTIONS, "full", "jobs"), "for raw blocks"
        )


def _exact_values(block: bytes, format: IntegerFormat) -> list[Fraction]:
    return block_values(field_codes(block, format), format)


@cache
def golden_blocks(format: IntegerFormat) -> dict[str, Array]:
    """The bytes of the golden blocks, by the reason for which they were chosen."""
    draws, fields = Draws(0), (format.codes, *format.fields)
    floats, integers = (
        [field for field in fields if field.is_float],
        [field for field in fields if not field.is_float],
    )

    def drawn(count: int) -> dict[str, Array]:
        return random_fields(format, (count, format.multiple), draws)

    random = drawn(2 * _RANDOM_PAIRS)
    for field in fields:
        flipped = field.format.sign_mask | ((1 << field.format.mantissa_bits) - 1) if field.is_float else 0xFF
        random[field.name][1::2] = random[field.name][::2] ^ flipped

    extremes = drawn(1 << len(integers))
    for index, field in enumerate(integers):
        is_greatest = np.arange(1 << len(integers))[:, None] >> index & 1
        extremes[field.name][:] = encoded(
            np.where(is_greatest, field.levels[-1], field.levels[0]).astype(float), field
        )
    for field in floats:
        extremes[field.name][:] = encoded(np.ones(1), field)

    exponents = drawn(_EXPONENTS + 1)
    for index, field in enumerate(floats):
        # Within these, no product of a float16's range overflows float32.
        to, half = field.format, builtin("float16")
        powers = np.rint(
            np.linspace(max(to.min_exponent, half.min_exponent) - 2, half.max_exponent, _EXPONENTS)
        )
        codes = exponents[field.name]
        sizes = np.append(np.ldexp(1.0, powers.astype(int)), 0)[:, None] * (
            1 + draws.uniform(*codes.shape) * 0.999
        )
        codes[:] = np.roll(encoded(sizes * draws.signs(*codes.shape), field), 3 * index, axis=0)
    return {
        why: to_blocks(stored, format) for why, stored in zip(WHY, (random, extremes, exponents), strict=True)
    }


@dataclass(frozen=True)
class BlockReference(Reference[Batch]):
    """Requires each value to be the exact one, rounded. Either zero is right."""

    task: DequantizeBlocks

    def _rows(self, batch: Batch) -> IntegerRows:
        return IntegerRows.from_stored(self.task.source, from_blocks(batch.arrays[BLOCKS], self.task.source))

    def _wrong_lanes(
        self, batch: Batch, read: Callable[[IntegerRows], Array] = lambda rows: rows.values
    ) -> Array:
        rows, to = self._rows(batch), self.task.to
        with np.errstate(all="ignore"):
            exact = value_range(rows, read(rows), to)
            return ~Output(low_bit_values(batch.arrays["output"], to), to).is_within(exact)

    def wrong(self, batch: Batch) -> Array:
        return np.asarray(self._wrong_lanes(batch).any(axis=1))

    def wrong_parts(self, batch: Batch) -> dict[str, Array]:
        return {_PART: self._wrong_lanes(batch)}

    def unit_of(self, part: str) -> str:
        return _PART

    def golden(self) -> Iterator[tuple["BlockReference", Batch]]:
        plain = DequantizeBlocks(self.task.sources, builtin("float64"), Parameters())
        blocks = golden_blocks(plain.source)["random"][:2]
        values = np.array([_exact_values(bytes(block), plain.source) for block in blocks], float)
        yield BlockReference(plain), Batch(plain, {BLOCKS: blocks, "output": values.view(unsigned(64))})

    def examine(self, batch: Batch) -> Evidence:
        lanes, blocks = self._wrong_lanes(batch), batch.arrays[BLOCKS].astype(np.uint64)
        of_blocks = mix(blocks + 256 * np.arange(blocks.shape[1], dtype=np.uint64)).sum(axis=1, keepdims=True)
        keys = of_blocks + np.arange(lanes.shape[1], dtype=np.uint64)
        return Evidence(
            checked=len(batch),
            mismatches=int(lanes.any(axis=1).sum()),
            fingerprint=fingerprint(keys[lanes], batch.arrays["output"][lanes], self.task.to),
            totals={_PART: lanes.size},
        )

    def examples(self, sample: Batch) -> Iterator[tuple[Batch, Example]]:
        format, to, lanes = self.task.source, self.task.to, self._wrong_lanes(sample)
        for index in np.flatnonzero(lanes.any(axis=1))[:1].tolist():
            block, lane = sample[index : index + 1], int(lanes[index].argmax())
            rows = self._rows(block)
            expected = nearest_codes(rows.values, to, IEEE)
            known = {"q": rows.elements[0, lane] if not format.codes.table else rows.codes[0, lane]}
            known |= {name: values[0, lane // rows.width] for name, values in rows.fields.items()}
            places = np.flatnonzero(lanes.any(axis=0)).tolist()
            yield (
                block,
                Example(
                    input=block.words(self.task.operands),
                    got=block.words(self.task.results),
                    expected=hex_words(expected, to.bits),
                    kind=_PART,
                    input_value=", ".join(f"{name} = {value:.9g}" for name, value in known.items()),
                    got_value=value_text(block.arrays["output"][0, lane], to),
                    expected_value=value_text(expected[0, lane], to),
                    reason=f"a value of {format.name} must be {format.formula}",
                    where=block.located(f"lane {lane}"),
                    extent=f"Wrong positions in a block: {ranges_text(places)}.",
                ),
            )

    def models(self, sample: Batch) -> Iterator[Model]:
        first = sample[self.wrong(sample)][:8]
        for cause, words, read in integer_misreadings(self.task.source):
            contradicted = partial(self._wrong_lanes, read=read)
            if not (contradicted(first).any() or contradicted(sample).any()):
                yield Model(_PART, {cause: words}, contradicted)
                return

    def probes(self, batch: Batch) -> Batch:
        return batch[: 2 * _RANDOM_PAIRS]
