"""Each GPU in a sentence: how many bits its matrix units keep."""

import re
from itertools import permutations
from typing import Any, NamedTuple

from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.format import Format
from floatproof.catalog.library import squashed
from floatproof.catalog.unit import Path, Unit
from floatproof.site.markup import listed

WITHOUT_A_MODEL = {
    "NVIDIA's RTX Blackwell": (
        *("RTX 5090", "RTX 5080", "RTX 5070", "RTX 5060"),
        *("RTX PRO 6000", "RTX PRO 5000", "RTX PRO 4500", "RTX PRO 4000", "sm_120"),
    ),
    "NVIDIA's DGX Spark": ("GB10", "sm_121"),
    "AMD's CDNA 4": ("MI350", "MI350X", "MI355", "MI355X", "gfx950"),
}
"""GPUs that people look for, and that must not be mistaken for the units with similar names."""
_TOPIC = ("accumulator", "accumulators", "accumulation", "accumulate", "tensor core", "tensor cores")


class Gpu(NamedTuple):
    """The products that share their units. The first unit is the usual one."""

    devices: tuple[str, ...]
    units: list[Unit]

    @property
    def title(self) -> str:
        return self.units[0].title or self.units[0].name

    @property
    def anchor(self) -> str:
        return f"gpu-{self.units[0].name}"

    @property
    def answer(self) -> str:
        """The bits that the usual unit keeps in a float32 result, with a sentence for each count."""
        in_use = _paths_by_label(self.units[0])
        inputs: dict[int, list[str]] = {}
        for label, path in in_use.items():
            inputs.setdefault(bits(path), []).append(label)
        (first, labels), *others = inputs.items()
        sentences = [
            f"The {self.devices[0]} keeps {first} fraction bits when it adds {listed(labels, 'or')} products."
        ]
        for count, own in others:
            instruction = in_use[own[0]].instruction
            is_special = instruction and instruction != in_use[labels[0]].instruction
            case = listed(own, "or") + (f" with {instruction}" if is_special else "")
            sentences.append(f"For {case}, it keeps {count} fraction bits.")
        return " ".join(sentences)

    def case(self, unit: Unit) -> str:
        """When one of the other units applies, as in "FP8 with mma.sync"."""
        return unit.title.removeprefix(f"{self.title}, ") or unit.name

    @property
    def variants(self) -> list[str]:
        """A sentence for each other unit whose bits the answer does not already tell."""
        usual = _paths_by_label(self.units[0])
        sentences = []
        for unit in self.units[1:]:
            label, path = next(iter(_paths_by_label(unit).items()))
            if label not in usual or bits(usual[label]) != bits(path):
                sentences.append(f"For {self.case(unit)}, it keeps {bits(path)} fraction bits.")
        return sentences

    @property
    def is_all_captured(self) -> bool:
        return all(path.captures for unit in self.units for path in unit.paths)

    @property
    def captured_inputs(self) -> list[str]:
        """The inputs whose float32 results were recorded, each with its instruction if that matters."""
        paths = [path for unit in self.units for path in _float32_paths(unit)]
        unrecorded = {label for path in paths if not path.captures for label in _labels(path.inputs)}
        labels = (
            f"{label} ({path.instruction} only)" if label in unrecorded else label
            for path in paths
            if path.captures
            for label in _labels(path.inputs)
        )
        return list(dict.fromkeys(labels))

    @property
    def captures(self) -> list[str]:
        """The devices on which some of its paths were recorded."""
        paths = (path for unit in self.units for path in unit.paths if path.captures)
        return list(dict.fromkeys(device for path in paths for device in path.captures.split(", ")))


def gpus(catalog: Catalog) -> list[Gpu]:
    by_devices: dict[tuple[str, ...], Gpu] = {}
    for unit in catalog.units.values():
        if unit.devices:
            by_devices.setdefault(unit.devices, Gpu(unit.devices, [])).units.append(unit)
    return list(by_devices.values())


def _paths_by_label(unit: Unit) -> dict[str, Path]:
    """The path that a unit uses for each kind of input, such as FP8, if the result is a float32."""
    in_use: dict[str, Path] = {}
    for path in _float32_paths(unit):
        for label in _labels(path.inputs):
            in_use.setdefault(label, path)
    return in_use


def bits(path: Path) -> int:
    """The fraction bits of the aligned terms or, if the unit adds them whole, of its running sum."""
    return path.accumulator.fraction_bits or path.accumulator.kept_bits


def _float32_paths(unit: Unit) -> list[Path]:
    wide = [path for path in unit.paths if path.result is None or path.result.name == "float32"]
    return wide or list(unit.paths)


def _labels(formats: tuple[AnyFormat, ...]) -> list[str]:
    return [_label(format) for format in formats] or ["any"]


def _label(format: AnyFormat) -> str:
    if not isinstance(format, Format):
        return format.name.partition("_")[0].upper()
    return f"FP{format.bits}" if format.bits <= 8 else format.known_as or format.name


def search_entries(catalog: Catalog) -> list[dict[str, Any]]:
    """The search's results for GPUs. The last is for the topic, and shows only if no GPU is named."""
    entries: list[dict[str, Any]] = [
        {
            "keys": _keys(*gpu.devices),
            "family": _keys(gpu.title, *(unit.name for unit in gpu.units)),
            "page": f"units.html#{gpu.anchor}",
            "title": f"{gpu.title}: {', '.join(gpu.devices)}",
            "text": " ".join([gpu.answer, *gpu.variants]),
            "formats": [format.name for unit in gpu.units for path in unit.paths for format in path.inputs],
        }
        for gpu in gpus(catalog)
    ]
    entries += [
        {
            "keys": _keys(*devices, *map("".join, permutations(title.split()[1:]))),
            "family": [],
            "page": "units.html#other-gpus",
            "title": f"{title}: {', '.join(devices)}",
            "text": "Floatproof has no model of these GPUs, but it can measure yours.",
        }
        for title, devices in WITHOUT_A_MODEL.items()
    ]
    topic = {
        "keys": _keys(*_TOPIC),
        "family": [],
        "page": "units.html#accumulator",
        "title": "How many bits each GPU's accumulator keeps",
        "text": "One sentence for each GPU, from NVIDIA and AMD.",
    }
    return [*entries, topic]


def _keys(*names: str) -> list[str]:
    """The names as search compares them. People also say "4090", "A5000" and "sm_120a"."""
    short = [found[1] for name in names if (found := re.fullmatch(r"RTX (\d090|(A|PRO )\d+)", name))]
    targets = [name + suffix for name in names if re.fullmatch(r"sm_1\d\d", name) for suffix in "af"]
    return list(dict.fromkeys(map(squashed, [*names, *short, *targets])))
