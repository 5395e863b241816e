"""The operation of a quantizer of whole tensors to an integer or codebook format."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator

from floatproof.arrays.bits import Array
from floatproof.arrays.integer_recipes import IntegerQuantizer, stored_of
from floatproof.arrays.integers import IntegerRows
from floatproof.arrays.magnitudes import nearest_codes, values_of
from floatproof.arrays.packing import layout_named
from floatproof.arrays.tiling import per_element
from floatproof.catalog.block import FLOAT32, AnyFormat
from floatproof.catalog.errors import InputError, normal_name
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.exact.number import to_number
from floatproof.exact.recipes import CAST
from floatproof.operations import golden
from floatproof.operations.batch import Column, Sources
from floatproof.operations.cases import ORDINARY, Case, Cases
from floatproof.operations.codes import hex_words
from floatproof.operations.draws import Draws
from floatproof.operations.integers.columns import IntegerColumns
from floatproof.operations.integers.quantization import IntegerQuantizing
from floatproof.operations.integers.reference import IntegerReference
from floatproof.operations.parameters import KERNEL_OPTIONS, Options
from floatproof.operations.shaped import Run, ShapeParameters
from floatproof.operations.shapes import Shape, in_multiples, shape_text
from floatproof.operations.table import CODE, Answer, Row, Table, bits_of_each_code
from floatproof.operations.task import OF_CASTS
from floatproof.operations.tensors.matrix_task import MAX_BLOCK, MatrixQuantizing, require_exportable
from floatproof.reports.schema import CONVERT

_PEAK = 16.0
_SIZES = {"peak": 1, "small": 2.0**-10, "large": 200, "tiny": 2.0**-17, "huge": 2.0**20}


class IntegerParameters(ShapeParameters):
    tensors: Annotated[bool, BeforeValidator(lambda given: True)] = True
    scale_rule: str | None = None
    layout: str | None = None


class QuantizeIntegers(MatrixQuantizing, IntegerQuantizing):
    op, noun, method = CONVERT, "conversion", "quantize_integers"
    reasons: ClassVar = {
        ORDINARY: "Gaussian values. The groups differ in size, and half of them have one large value.",
        "peak": "Gaussian values, and one that is far larger.",
        "zeros": "Half of the groups are all zeros.",
        "all_zeros": "Every value is zero.",
        "one_sign": "The values of each group have one sign, and lie far from 0.",
        "constant": "The values of each group are all the same.",
        "ties": "Values halfway between two integers, under a scale of about 1.",
        "small": "Gaussian values around 0.001.",
        "large": "Gaussian values around 200.",
        "tiny": "Gaussian values around 2^-17, which are subnormal in float16.",
        "huge": "Gaussian values around 2^20, which overflow float16.",
    }
    to: IntegerFormat
    parameters: IntegerParameters

    @classmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool:
        return len(sources) == 1 and isinstance(sources[0], Format) and isinstance(to, IntegerFormat)

    @classmethod
    def read_parameters(
        cls, sources: tuple[Format], to: IntegerFormat, options: Options
    ) -> IntegerParameters:
        (source,), rule, layout = sources, options.get("scale_rule"), options.get("layout")
        if not (source.bits >= 16 and source.sign_bits and source.fits_float64 and source.max_exponent >= 15):
            raise InputError(
                f"the input of {to.name} must be a float of 16 bits or more, and {source.name} is not"
            )
        if math.prod(side or 1 for side in to.extent) > MAX_BLOCK:
            raise InputError(f"{to.name}: a tensor's blocks may have up to {MAX_BLOCK:,} values")
        if options.get("scale_layout") or options.get("scales_divide"):
            raise InputError("--scale-layout and --scales-divide are only for float formats")
        if options.get("rounding") and not normal_name(options["rounding"]).startswith("nearest"):
            raise InputError(f"--rounding: the codes of {to.name} are always rounded to nearest")
        names = {
            "scale_rule": None if rule in (None, "") else to.recipe(rule).name,
            "layout": layout_named(layout, to) if layout else None,
        }
        parameters = IntegerParameters.read({**cls.with_shapes_read(options), **names})
        for shape in parameters.shape:
            IntegerColumns(to).shapes(shape)
        return parameters

    @cached_property
    def results(self) -> list[Column]:
        return self.columns.columns

    def result_shapes(self, shape: Shape) -> list[Shape]:
        return self.columns.shapes(shape)

    def flattened(self, outputs: Sequence[Array], shape: Shape) -> list[Array]:
        """Raw blocks may also come with an axis for the bytes of each block."""
        has_block_axis = outputs[0].shape[-1:] == (self.to.block_bytes,)
        return super().flattened(
            [outputs[0].ravel()] if self.to.pieces and has_block_axis else outputs, shape
        )

    @cached_property
    def multiple(self) -> Shape:
        rows, columns = self.parameters.multiple_of
        return rows, math.lcm(columns, self.to.multiple)

    def cases(self) -> list[Cases[Case]]:
        return [Cases.of(self, map(self.case_of, dict.fromkeys([*self.shapes.small, *self.shapes.round])))]

    def case_of(self, shape: Shape, why: str = ORDINARY, peak: Shape = ()) -> Case:
        values = self._values(shape, why, Draws(*shape, *peak, *why.encode()))
        if peak:
            values[peak] = _PEAK * (-1) ** sum(peak)
        return Case((nearest_codes(values.astype(np.float32), self.source, CAST),), shape, why)

    def _values(self, shape: Shape, why: str, draws: Draws) -> Array:
        group, values = self.to.group, draws.normal(*shape)
        grid = group.counts(shape)

        def spread(of_groups: Array) -> Array:
            return per_element(shape, (of_groups, group))

        match why:
            case "zeros" | "all_zeros":
                return np.where(spread(draws.integers(0, why == "zeros", *grid)), values, 0)
            case "one_sign" | "constant":
                return np.asarray(
                    spread(draws.signs(*grid) * (2 + draws.uniform(*grid))) + values * (why != "constant") / 4
                )
            case "ties":
                top = max(self.to.reach[1], 1)
                return np.asarray((np.floor(values * top) + 0.5).clip(-top, top))
            case _ if why in _SIZES:
                return np.asarray(values * _SIZES[why])
        # The large value moves on by one place from each group to the next.
        height, width = (min(side or length, length) for side, length in zip(group, shape, strict=True))
        row, column = np.indices(shape, sparse=True)
        turn = spread(np.arange(grid[0] * grid[1]).reshape(grid))
        is_peak = (turn % 2 == 0) & (
            (row % height * width + column % width) == (height * width - 1 - turn // 2) % (height * width)
        )
        values = np.where(is_peak, np.copysign(_PEAK + values, values), values)
        return np.asarray(values * spread(np.ldexp(1.0, draws.integers(-3, 0, *grid))))

    def _of_each_kind(self, shape: Shape) -> Iterator[Case]:
        floats = [self.source, *(field.format for field in self.to.fields if field.is_float)]
        is_wide = all(format.max_exponent >= FLOAT32.max_exponent for format in floats)
        left_out = (ORDINARY, "peak", *(() if is_wide else ("tiny", "huge")))
        return (self.case_of(shape, why) for why in self.reasons if why not in left_out)

    def run_further(self, run: Run, answered: Sequence[Any], takes_views: bool) -> None:
        taken = {case.shape for case in answered}
        run(
            map(
                self.case_of,
                in_multiples([*self.shapes.wide(taken), *self.shapes.tall(taken)], self.multiple),
            )
        )
        run(self._of_each_kind(self.usual_shape if self.usual_shape in taken else max(taken, key=math.prod)))
        run(self.case_of(shape, "peak", place) for shape, place in self.shapes.peaks(taken))
        super().run_further(run, answered, takes_views)

    def recorded(self, operands: Sequence[Array], outputs: Sequence[Array], where: str) -> Case:
        inputs = self.recorded_matrix(operands[0], where)
        if operands[0].ndim > 2:
            outputs = [output.ravel() for output in outputs]
        if not (np.abs(values_of(inputs, self.source)) <= float(FLOAT32.max)).all():
            raise InputError(f"the input has NaN or Inf, for which {self.to.name} has no right result")
        return Case((inputs,), inputs.shape, outputs=self.flattened(outputs, inputs.shape), where=where)

    def references(self, flags: bool = False) -> list[IntegerReference]:
        return [IntegerReference(self)]

    def open_choices(self) -> set[str]:
        return {"scale_rule", "tensors"}

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        idle = {*OF_CASTS, *KERNEL_OPTIONS, "full"} - {"scale_rule", "layout"}
        return super().idle_options() | dict.fromkeys(sorted(idle), "for an integer format")

    # Exports

    def defaults(self) -> dict[str, str]:
        return {"scale_rule": self.to.recipe(self.parameters.scale_rule).name}

    @property
    def _exported_shape(self) -> Shape:
        usual = in_multiples([(3, 2 * (self.to.extent.columns or 32) + 1)], self.multiple)
        shape = next(iter([*self.parameters.shape, *usual]))
        require_exportable(shape)
        return shape

    def table_facts(self) -> dict[str, str]:
        return {"shape": shape_text(self._exported_shape)}

    def _answered(self) -> Iterator[tuple[Case, IntegerRows, dict[str, Array]]]:
        """Each exported tensor, what the recipe makes of it, and the arrays of both by name."""
        quantizer = IntegerQuantizer(self.to, self.to.recipe(self.parameters.scale_rule), self.source)
        for case in (self.case_of(self._exported_shape), *self._of_each_kind(self._exported_shape)):
            rows = quantizer.matrix(self.inputs_of(case))
            arrays = [*case.operands, *self.columns.arrays(stored_of(rows))]
            yield (
                case,
                rows,
                {
                    column.name: array
                    for column, array in zip(self.operands + self.results, arrays, strict=True)
                },
            )

    def table(self, full: bool) -> Table:
        rows, shape = [], self._exported_shape
        for case, quantized, arrays in self._answered():
            inputs, *results = (array.ravel().tolist() for array in arrays.values())
            answers = [Answer(CODE, code, code) for codes in results for code in codes]
            values = (
                list(map(to_number, x.ravel().tolist())) for x in (self.inputs_of(case), quantized.values)
            )
            rows.append(Row(case.why, inputs, answers, *values))  # type: ignore[arg-type]
        columns = [
            column._replace(width=count)
            for column, count in zip(self.results, self.counts(shape), strict=True)
        ]
        starts = accumulate(self.counts(shape), initial=0)
        constants = {f"{column.name}_start": start for column, start in zip(columns, starts, strict=False)}
        legend = (
            f"A case is a matrix, by rows. Its results are: {', '.join(column.name for column in columns)}.",
            "Each result is raw bits, so pass an int8_t to the last function as uint8_t.",
            f"The results are those of the recipe {self.defaults()['scale_rule']}.",
            "A right quantizer with another recipe differs from them. Test it with `floatproof verify`.",
        )
        bits = [self.source.bits] * math.prod(shape), bits_of_each_code(columns)
        return Table(
            *bits, None, rows, legend=legend, constants=dict(zip(self.axes, shape, strict=True)) | constants
        )

    def named_arrays(self) -> dict[str, Array]:
        signed = {column.name for column in self.results if column.format and column.format.twos_complement}
        return {
            f"{case.why}_{shape_text(case.shape)}/{name}": array.view(np.int8) if name in signed else array
            for case, _, arrays in self._answered()
            for name, array in arrays.items()
        }

    def document(self, full: bool) -> golden.Document:
        bits, groups = {column.name: column.bits for column in self.operands + self.results}, []
        for case, _, arrays in self._answered():
            words = {name: hex_words(array, bits[name]).split() for name, array in arrays.items()}
            groups.append({"why": case.why, "cases": [{"shape": case.shape, **words}]})
        setting = {
            key: value for key, value in (self.setting.given | self.defaults()).items() if key != "tensors"
        }
        return golden.new_document(
            "integer_tensor", self.sources, self.to, self.reasons, setting, groups=groups
        )
