"""The operation of a quantizer: from a block's values to its scale and its elements."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator

from floatproof.arrays.bits import Array, unsigned
from floatproof.arrays.codec import decode_array
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.catalog import Catalog, builtin
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.exact.blocks import CAST, allows_quotient, rule_named, scale_rules, tensor_for
from floatproof.exact.mode import leeways
from floatproof.exact.number import Number
from floatproof.operations.batch import Batch, Column
from floatproof.operations.codes import from_hex
from floatproof.operations.golden import Document, format_path
from floatproof.operations.parameters import Options
from floatproof.operations.quantize import answers, cases
from floatproof.operations.quantize.base import BlockParameters, BlockTask, factor
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.quantize.reference import QuantizerReference
from floatproof.operations.table import Table
from floatproof.operations.task import Sources


class QuantizerParameters(BlockParameters):
    scale_rule: str | None = None
    strict_blocks: Annotated[bool, BeforeValidator(bool)] = False


class Quantize(BlockTask):
    method = "quantize"
    batch_type = Blocks
    source: Format
    to: BlockFormat
    parameters: QuantizerParameters

    @classmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool:
        return len(sources) == 1 and isinstance(sources[0], Format) and isinstance(to, BlockFormat)

    @classmethod
    def read_parameters(
        cls, sources: tuple[Format], to: BlockFormat, options: Options
    ) -> QuantizerParameters:
        (source,) = sources
        if not (source.specials == "ieee" and source.has_nan and source.sign_bits):
            raise InputError(
                f"blocks are quantized from a signed format with Inf and NaN, not from {source.name}"
            )
        return QuantizerParameters.read_for(to, source, options)

    @classmethod
    def golden_files(cls, catalog: Catalog) -> dict[str, Callable[[], Document]]:
        blocks = catalog.blocks.values()
        return {format_path(one): partial(answers.block_document, builtin("float32"), one) for one in blocks}

    @cached_property
    def operands(self) -> list[Column]:
        return [Column("input", self.source, self.source.bits, self.to.size)]

    @cached_property
    def results(self) -> list[Column]:
        return self.block_columns

    def scalings(self) -> list[Scaling]:
        """One for each rule, and then those that start from a float32 quotient."""
        block, source, rules = self.to, self.source, scale_rules(self.to)
        exact = [
            Scaling(block, one, source, float(tensor_for(block, one, self.tensor).magnitude)) for one in rules
        ]
        inexact = [one for one in rules if allows_quotient(source, block, one)]
        return exact + [Scaling(block, one, source, by_quotient=True) for one in inexact]

    def references(self, flags: bool = False) -> list[QuantizerReference]:
        return [
            QuantizerReference(self, scaling, CAST._replace(leeway=leeway))
            for scaling in self.scalings()
            if self.parameters.scale_rule in (None, scaling.rule)
            for leeway in leeways(self.to.element, CAST.overflow)
        ]

    def cases(self) -> list[Batch]:
        """The file's whole blocks and one for each amax of its sweep, and then the further ones."""
        source, block = self.source, self.to
        whole, (amax, *_) = _in_file(source, block, self.tensor)
        built = np.array(cases.blocks_around(amax.ravel().tolist(), source, block.size), amax.dtype)
        first = np.concatenate([whole[-1]["input"], built])
        further = _further_inputs(source, block, self.tensor)
        return [
            self.batch(input=first, in_file=np.ones(len(first), bool)),
            self.batch(input=further, in_file=np.zeros(len(further), bool)),
        ]

    def golden(self) -> Iterator[tuple[Scaling, Blocks]]:
        """Under each rule, the file's whole blocks, and its sweep of scales as blocks of one lane."""
        plain = self.of(self.sources, self.to, {"tensor_scale": self.parameters.tensor_scale})
        whole, (amax, *swept) = _in_file(self.source, self.to, self.tensor)
        for scaling, arrays, scales in zip(self.scalings(), whole, swept, strict=False):
            yield scaling, Blocks(plain, arrays)
            with np.errstate(all="ignore"):
                codes = scaling.elements(decode_array(amax, self.source).astype(scaling.dtype), scales)
            yield scaling, Blocks(plain, {"input": amax, "scales": scales, "codes": codes})

    def table(self, full: bool) -> Table:
        return answers.quantize_table(self, self.source, self.defaults()["scale_rule"], full)

    def document(self, full: bool) -> Document:
        return answers.load_block(self.source, self.to, self.tensor)

    def defaults(self) -> dict[str, str]:
        return {"scale_rule": rule_named(self.to, self.parameters.scale_rule)}


@lru_cache(maxsize=2)
def _in_file(
    source: Format, block: BlockFormat, tensor: Number | None
) -> tuple[list[dict[str, Array]], list[Array]]:
    """The whole blocks under each rule. Then the sweep's columns: amax, and its scale under each rule."""
    document = answers.load_block(source, block, tensor)
    wanted = answers.tensor_key(tensor).get("tensor_scale")
    groups = [group for group in document["groups"] if group.get("tensor_scale") == wanted]
    (sweep,) = (group["cases"] for group in document["scales"] if group.get("tensor_scale") == wanted)

    def table(rows: Sequence[list[str]], bits: int) -> Array:
        words = (word.partition("|")[0].replace("any", "0") for row in rows for word in row)
        return from_hex(words, bits).reshape(len(rows), -1)

    whole = []
    for rule in scale_rules(block):
        rows = [case for group in groups if rule in group["scale_rules"] for case in group["cases"]]
        inputs, scales, codes, _ = zip(*rows, strict=True)
        whole.append(
            {"input": table(inputs, source.bits), "scales": from_hex(scales, 8), "codes": table(codes, 8)}
        )
    amax, *swept = zip(*sweep, strict=True)
    return whole, [from_hex(amax, source.bits)[:, None], *(from_hex(column, 8) for column in swept)]


@lru_cache(maxsize=4)
def _further_inputs(source: Format, block: BlockFormat, tensor: Number | None) -> Array:
    rows = [
        inputs for found in cases.further_inputs(source, block, factor(tensor)).values() for inputs in found
    ]
    return np.array(rows, unsigned(source.bits)).reshape(-1, block.size)
