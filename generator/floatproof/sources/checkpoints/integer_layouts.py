"""Finds the weights in an integer format, by the layouts that their convention declares."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import product

import numpy as np

from floatproof.arrays.magnitudes import values_of
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.convention import name_for, weight_of
from floatproof.catalog.errors import InputError
from floatproof.catalog.extent import WHOLE, Extent
from floatproof.catalog.integer import CODES, SCALES, IntegerFormat
from floatproof.catalog.schema import IntegerLayoutEntry, StorageEntry
from floatproof.sources.checkpoints.config import MISMATCH, Expectations
from floatproof.sources.checkpoints.integer_weight import DecodedWeight, IntegerWeight, StoredField, groups_in
from floatproof.sources.checkpoints.opening import Checkpoint
from floatproof.sources.checkpoints.stored import Stored, library
from floatproof.sources.checkpoints.weight import Flaw, Sides, Weight

_USUAL_BITS = (4, 8, 2, 3, 5, 6)
_USUAL_SIZES = (Extent(1, None), WHOLE, *(Extent(1, 1 << power) for power in range(4, 13)))
_FORMS = {"zero_points": "zp", "offsets": "offset"}
_TABLE_ERROR = 2.0**-21
"""A table is computed in float32, and may differ so much from one version of torch to the next."""


def gguf_weight(stored: Stored, catalog: Catalog) -> Weight | None:
    """The weight of a GGUF tensor in blocks of bytes, unless nothing can decode them."""
    for format in reversed(catalog.integers.values()):
        has_its_size = stored.size * format.multiple == stored.count * format.block_bytes
        if format.names.get("gguf") == stored.dtype and has_its_size:
            return IntegerWeight(name=stored.name, shape=stored.shape, format=format, codes=stored)
    if stored.format or not _is_decoded_by_gguf(stored.dtype):
        return None
    return DecodedWeight(name=stored.name, shape=stored.shape, format=FLOAT32, codes=stored)


@cache
def _is_decoded_by_gguf(dtype: str) -> bool:
    gguf = library("gguf")
    try:
        kind = gguf.GGMLQuantizationType[dtype]
        gguf.dequantize(np.zeros(gguf.GGML_QUANT_SIZES[kind][1], np.uint8), kind)
    except (KeyError, NotImplementedError):
        return False
    return True


@lru_cache(maxsize=1024)
def _format_named(name: str, catalog: Catalog) -> IntegerFormat | None:
    try:
        format = catalog.find(name)
    except InputError:
        return None
    return format if isinstance(format, IntegerFormat) else None


class IntegerLayouts:
    """The layouts of one convention, applied to one checkpoint."""

    def __init__(self, checkpoint: Checkpoint, expected: Expectations, catalog: Catalog) -> None:
        self._tensors, self._config, self._catalog = checkpoint.tensors, checkpoint.config, catalog
        self._expected, self._entry = expected, expected.convention.entry

    def weights(self) -> Iterator[tuple[Weight, list[Stored]]]:
        """Each weight, with all the tensors that belong to it."""
        for codes in self._tensors.values():
            named = [(name, layout) for layout in self._entry.integers if (name := self._name(codes, layout))]
            if not named:
                continue
            name = named[0][0]
            whole = (layout for _, layout in named if not self._lack(layout, name))
            layout = next(whole, named[0][1])
            inputs = self._present([*self._entry.input_scale], name)
            parts = Weight(
                name=name,
                shape=self._stated_shape(layout, name) or codes.shape,
                codes=codes,
                scales=self._find(layout.fields[SCALES].tensor, name),
                other_scales=tuple(inputs),
                recipes=self._entry.recipes,
            )
            templates = [text for _, own in named for text in _templates(own)]
            yield self._weight(parts, layout), [*self._present(templates, name), *inputs]

    def _find(self, template: str, name: str) -> Stored | None:
        return self._tensors.get(name_for(template, name)) if template else None

    def _present(self, templates: list[str], name: str) -> list[Stored]:
        return list(filter(None, (self._find(template, name) for template in templates)))

    def _name(self, codes: Stored, layout: IntegerLayoutEntry) -> str | None:
        """The weight whose codes a tensor is in this layout, if it is any."""
        entry = layout.fields[CODES]
        name = weight_of(entry.tensor, codes.name) if codes.dtype in (entry.dtypes or [codes.dtype]) else None
        if not (name and codes.count) or self._config.holds(layout.unless, name):
            return None
        scales = self._find(layout.fields[SCALES].tensor, name)
        # Bytes under scales that are bytes too hold floats, such as MXFP4.
        if scales and not (scales.is_wide_float or layout.fields[SCALES].table):
            return None
        is_meant = self._config.holds(layout.when, name) if layout.when else True
        return name if is_meant and (scales or self._expected.expects_integers(name)) else None

    def _lack(self, layout: IntegerLayoutEntry, name: str) -> Flaw | None:
        """Why a weight's tensors are not those of a layout."""
        for entry in layout.fields.values():
            for template in filter(None, (entry.tensor, entry.table)):
                if not self._find(template, name):
                    return Flaw("missing_scale", f"there is no {name_for(template, name)}")
            if entry.at and self._number(entry, name) is None:
                return Flaw("missing_scale", f"there is no number at {name_for(entry.at, name)}")
        for stored in self._present([*layout.zeros], name):
            if not stored.is_all_zeros():
                return Flaw(MISMATCH, f"{stored.name} is not zero, but the config has no use for it")
        return None

    def _number(self, entry: StorageEntry, name: str) -> float | None:
        return next((float(x) for x in self._config.at(entry.at, name) if isinstance(x, int | float)), None)

    def _stated_shape(self, layout: IntegerLayoutEntry, name: str) -> tuple[int, ...]:
        """The weight's shape, where a tensor or a JSON text has it."""
        if "/" in layout.shape:
            sides = next(iter(self._config.at(layout.shape, name)), None)
        else:
            stored = self._find(layout.shape, name)
            sides = groups_in(stored).tolist() if stored and not stored.format and stored.count < 8 else None
        is_a_shape = isinstance(sides, list) and all(isinstance(side, int) and side > 0 for side in sides)
        return tuple(sides or ()) if is_a_shape else ()

    def _weight(self, parts: Weight, layout: IntegerLayoutEntry) -> Weight:
        """The likeliest reading of a weight's tensors, with any flaw that they have."""
        name, expected = parts.name, self._expected
        if flaw := self._lack(layout, name) or expected.flaw_of_integers(parts):
            return replace(parts, flaw=flaw)
        if layout.flat and len(parts.shape) != 2:
            return parts
        places = (str(value) for place in layout.bits for value in self._config.at(place, name))
        stated = [
            int(digits[1]) for text in places if (digits := re.fullmatch(r"(?:u?int)?([0-9]{1,2})", text))
        ]
        sizes = [meaning for meaning in expected.claimed(name) if isinstance(meaning, Extent)]
        readings = (
            weight
            for widths, extents in product((stated, _USUAL_BITS), (sizes, _USUAL_SIZES))
            for bits, extent in product(dict.fromkeys(widths), dict.fromkeys(extents))
            if (weight := self._reading(parts, layout, bits, extent))
        )
        weight = next(readings, None)
        if weight is None:
            tensors = self._present([entry.tensor for entry in layout.fields.values()], name)
            listed = ", ".join(f"{stored.name.rpartition('.')[2]} is {stored}" for stored in tensors)
            return replace(
                parts, flaw=Flaw("misshapen_scale", f"the tensors' shapes fit no format: {listed}")
            )
        if flaw := self._flaw_of_groups(weight):
            return replace(parts, shape=weight.shape, flaw=flaw)
        if stated and weight.format.element.bits not in stated:
            flaw = Flaw(
                MISMATCH,
                f"the config says that codes have {stated[0]} bits, but the tensors are {weight.format.name}",
            )
        if expected.needs_input_scale and not weight.other_scales:
            flaw = Flaw("missing_scale", f"there is no {name_for(self._entry.input_scale[0], name)}")
        is_in_order = weight.groups is None or (np.diff(weight.groups) >= 0).all()
        if not is_in_order and self._all_are(False, layout.act_order, name):
            flaw = Flaw(MISMATCH, "the config says that there is no act-order, but g_idx is shuffled")
        for keys in (keys for keys in layout.contradicted_by if self._config.holds((keys,), name)):
            said = " and ".join(f"{name_for(place, name)} is {word}" for place, word in keys.items())
            flaw = Flaw(MISMATCH, f"the config says that {said}, but the tensors are {weight.format.name}")
        return replace(
            weight,
            is_said_symmetric=self._all_are(True, layout.symmetric, name)
            or self._all_are(False, layout.asymmetric, name),
            flaw=flaw or self._flaw_of_tables(weight) or expected.flaw_of_quantized(weight),
            group_index=None if is_in_order else weight.group_index,
        )

    def _all_are(self, value: bool, places: tuple[str, ...], name: str) -> bool:
        found = [given for place in places for given in self._config.at(place, name)]
        return bool(found) and all(given is value for given in found)

    def _reading(
        self, parts: Weight, layout: IntegerLayoutEntry, bits: int, extent: Extent
    ) -> IntegerWeight | None:
        """The weight with codes of so many bits in groups of one size, if its tensors fit that."""
        name, scales = parts.name, parts.scales
        assert scales is not None
        pieces = [
            f"{layout.element}{bits}" if layout.element in ("int", "uint") else layout.element,
            str(extent),
        ]
        pieces += [form for field, form in _FORMS.items() if field in layout.fields]
        pieces += [scales.format.name] if scales.format else []
        format = _format_named("_".join(pieces), self._catalog)
        if format is None or {CODES, *(field.name for field in format.fields)} != set(layout.fields):
            return None
        stored_fields = []
        for field in (format.codes, *format.fields):
            entry = layout.fields[field.name]
            stored = self._find(entry.tensor, name)
            if stored and stored.dtype == "I8" and field.name != CODES:
                entry = entry.model_copy(update={"packed": None})
            stored_fields.append(
                StoredField(field, entry, stored, (entry.at and self._number(entry, name)) or 0)
            )
        shape = self._stated_shape(layout, name) or _shape_of_codes(stored_fields[0])
        weight = IntegerWeight(
            name=name,
            shape=shape,
            format=format,
            codes=parts.codes,
            scales=scales,
            other_scales=parts.other_scales,
            recipes=parts.recipes,
            view=_flat_view(shape, extent) if layout.flat else None,
            parts=tuple(stored_fields),
            is_flat=layout.flat,
            group_index=self._find(layout.group_index, name),
            has_input_zero_point=any(
                not x.is_all_zeros() for x in self._present([layout.input_zero_point], name)
            ),
        )
        fits = len(shape) in (2, 3) and all(part.fits(weight.sides, layout.flat) for part in stored_fields)
        return weight if fits else None

    def _flaw_of_groups(self, weight: IntegerWeight) -> Flaw | None:
        stored, columns = weight.group_index, weight.sides.columns
        if stored is None:
            return None
        if stored.format or stored.count != columns:
            return Flaw("wrong_group_index", f"{stored.name} is {stored}, but should be {columns:,} integers")
        groups, width = groups_in(stored), weight.format.group.columns or columns
        # compressed-tensors fills an unused one with -1.
        if (groups == -1).all() or np.array_equal(np.sort(groups), np.arange(columns) // width):
            return None
        return Flaw("wrong_group_index", f"{stored.name} does not put {width:,} columns in each group")

    def _flaw_of_tables(self, weight: IntegerWeight) -> Flaw | None:
        for field, entry, _, _ in weight.parts:
            if stored := self._find(entry.table, weight.name):
                has_its_size = stored.format and stored.count == len(field.table)
                table = (
                    values_of(stored.items(0, stored.count), stored.format)
                    if has_its_size and stored.format
                    else np.nan
                )
                if not np.allclose(table, field.table, _TABLE_ERROR, 0):
                    return Flaw("wrong_table", f"{stored.name} is not the table of {weight.format.name}")
        return None


def _templates(layout: IntegerLayoutEntry) -> list[str]:
    of_fields = (text for entry in layout.fields.values() for text in (entry.tensor, entry.table))
    shape = layout.shape.split("/")[1] if layout.shape.startswith("tensors/") else layout.shape
    return [*of_fields, shape, layout.group_index, layout.input_zero_point, *layout.zeros]


def _shape_of_codes(codes: StoredField) -> tuple[int, ...]:
    stored, entry = codes.stored, codes.entry
    assert stored is not None
    if len(stored.shape) < 2:
        return ()
    sides = list(stored.shape[-2:][:: -1 if entry.transposed else 1])
    if entry.packed:
        axis = entry.packed == "columns"
        sides[axis] = sides[axis] * 8 * stored.item_size // codes.field.format.bits
    return (*stored.shape[:-2], *sides)


def _flat_view(shape: tuple[int, ...], extent: Extent) -> Sides | None:
    """The same values in longer rows, where a group would run on from one row into the next."""
    size, columns = math.prod(shape), math.lcm(shape[-1], extent.columns or 1)
    if columns == shape[-1]:
        return None
    return Sides(1, 1, size) if size % columns else Sides(1, size // columns, columns)
