"""Which tensors may trade factors, as under AWQ and SmoothQuant, by the declarations in `conventions.yaml`.

A partner's rows, or a norm's values, are divided by the factors that multiply the columns of its readers.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from floatproof.catalog.schema import LayersEntry
from floatproof.sources.checkpoints.claims import fits_any
from floatproof.sources.checkpoints.pairing import Subject
from floatproof.sources.checkpoints.weight import module_of, role_of


class Link(NamedTuple):
    partner: str
    readers: list[str]
    """The weights that are declared to read what the partner gives."""
    undeclared: list[str]
    """The weights of its layer that could read it too, and of which nothing is declared."""


def links(subjects: Mapping[str, Subject], layers: LayersEntry) -> list[Link]:
    """The links among the tensors of one layer. Norms come first, as their readers may be partners too."""
    readers, undeclared = defaultdict(list), []
    for name, subject in subjects.items():
        if len(subject.weight.shape) < 2 or name.endswith("bias") or role_of(name) in layers.embeddings:
            continue
        module = f".{module_of(name)}"
        entry = next(
            (one for one in layers.rescaling if fits_any(module, tuple(f"*.{glob}" for glob in one.weights))),
            None,
        )
        own = (f"{module_of(name)}.{suffix}" for suffix in layers.input_factors)
        candidates = (*own, *_nearest_first(name, entry.partners if entry else ()))
        if partner := next((one for one in candidates if one in subjects and one != name), None):
            readers[partner].append(name)
        elif entry is None:
            undeclared.append(subject)
    found = []
    for name, subject in subjects.items():
        is_a_norm = len(subject.weight.shape) == 1 and name.endswith(".weight")
        others = [
            one.name for one in undeclared if is_a_norm and subject.weight.size == one.weight.sides.columns
        ]
        if name in readers or others:
            found.append(Link(name, readers[name], others))
    return sorted(found, key=lambda link: len(subjects[link.partner].weight.shape) > 1)


def _nearest_first(name: str, partners: tuple[str, ...]) -> Iterator[str]:
    parts = module_of(name).split(".")
    for depth in reversed(range(len(parts))):
        for partner in partners:
            module = ".".join([*parts[:depth], partner])
            yield from (f"{module}.weight", module)
