"""An operation is a subclass of Task, and each instance of it is one task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

from floatproof.arrays.bits import Array
from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.errors import InputError
from floatproof.operations.batch import Batch, Column
from floatproof.operations.golden import Document
from floatproof.operations.parameters import Options, Parameters
from floatproof.operations.reference import Reference
from floatproof.operations.table import Table
from floatproof.reports.schema import CONVERT, Setting

Sources = tuple[AnyFormat, ...]
Test = Callable[..., Array]
"""From the number of a chunk's first case in a sweep and each of its results, to which rows are wrong."""


class Operation(ABC):
    """All that Floatproof knows about one kind of computation. No other code branches on which it is."""

    op: ClassVar[str]
    """Its name for --op and in reports. Several operations may share one, and differ in their formats."""
    method: ClassVar[str]
    """The method by which a built-in target offers it."""
    takes: ClassVar[str]
    """Which formats it accepts, in words."""
    noun: ClassVar[str] = "operation"
    row_noun: ClassVar[str] = "block"
    """What one case is called, where it has many codes."""
    batch_type: ClassVar[type[Batch]] = Batch
    takes_tensors: ClassVar[bool] = False
    """Whether a case is an array of any shape, and not a row of fixed columns."""
    takes_integers: ClassVar[bool] = False
    is_run_unasked: ClassVar[bool] = True
    """Whether a built-in target runs it when only its `op` is named. Else it needs `all`, or an integer."""

    @property
    def caveats(self) -> tuple[str, ...]:
        """What a check of this task leaves untried."""
        return ()

    @classmethod
    @abstractmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool: ...

    @classmethod
    @abstractmethod
    def read_parameters(cls, sources: Any, to: Any, options: Options) -> Parameters:
        """Raises InputError if an option is invalid, or contradicts the formats."""

    @property
    @abstractmethod
    def operands(self) -> list[Column]: ...

    @property
    @abstractmethod
    def results(self) -> list[Column]: ...

    @abstractmethod
    def cases(self) -> Sequence[Batch]:
        """The operands of a check: the golden file's, and then any further ones."""

    @abstractmethod
    def references(self, flags: bool = False) -> Sequence[Reference[Any]]:
        """One for each behaviour that is allowed. `flags` says whether exception flags will be judged."""

    @abstractmethod
    def table(self, full: bool) -> Table:
        """The cases with the exact engine's answers, from which the exports are made."""

    @abstractmethod
    def document(self, full: bool) -> Document:
        """The same under every setting, as JSON."""

    # An operation may leave the rest as it is.

    @classmethod
    def is_meant(cls, to: AnyFormat, options: Options) -> bool:
        """Where a later operation accepts the same formats."""
        return True

    @classmethod
    def completed(cls, sources: Sources, to: AnyFormat | None) -> tuple[Sources, AnyFormat]:
        """The formats, where the user gave only some."""
        to = to or sources[0]
        return sources or (to,), to

    @classmethod
    def usual_formats(cls, catalog: Catalog, named: Sequence[AnyFormat]) -> list[tuple[Sources, AnyFormat]]:
        """Those that a built-in target is asked about, unless the user gives both --from and --to."""
        return []

    @classmethod
    def golden_files(cls, catalog: Catalog) -> dict[str, Callable[[], Document]]:
        """Its files in vectors/, each with the function that computes it."""
        return {}

    @classmethod
    def pinned_files(cls, catalog: Catalog) -> Mapping[str, Callable[[], Document | bytes]]:
        """Those that vectors/ has no room for. The site offers them, and the manifest has their checksums."""
        return {}

    def named_arrays(self) -> dict[str, Array]:
        """Its export as .npz, unless that is its table."""
        return {}

    def open_choices(self) -> set[str]:
        """The parameters that can be required of a library which has no switch for them."""
        return set()

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        """The options that do nothing for it, each with the reason."""
        of_dots = dict.fromkeys(("length", "unit", "accumulator"), "without --op dot")
        return {"constants": "without --op constants"} | of_dots

    def defaults(self) -> dict[str, str]:
        """What an export is made with, where a check would leave the choice open."""
        return {}

    def table_facts(self) -> dict[str, str]:
        """What a reader of its table must know besides."""
        return {}

    def possible_kinds(self) -> list[str]:
        """The kinds of case that a capture should cover."""
        return []

    def steps(self) -> list[tuple[int, int, str]]:
        """Ranges of inputs, each with the one answer that they share."""
        raise InputError(
            "a step table has one input for each result, and is only for conversions between floats"
        )

    def sweep_size(self) -> tuple[int, str]:
        """How many cases --exhaustive runs and, unless those are all, a note that says so."""
        return 0, f"Not exhaustive: {self.op} is checked on its vectors."

    @property
    def is_always_swept(self) -> bool:
        """Whether a check sweeps it even without --exhaustive."""
        return False

    def numbered(self, numbers: Array) -> Batch:
        """The cases of a sweep that have these numbers."""
        raise NotImplementedError

    def quick_test(self, judge: Reference[Any]) -> Test | None:
        """A faster way than `judge.wrong` through a sweep, if there is one."""
        return None


@dataclass(frozen=True)
class Task(Operation):
    """An operation with its formats and its parameters: the subject of one result, or of one export."""

    sources: Sources
    to: AnyFormat
    parameters: Parameters

    @classmethod
    def of(cls, sources: Sources, to: AnyFormat, options: Options) -> Self:
        return cls(sources, to, cls.read_parameters(sources, to, options))

    @cached_property
    def source(self) -> AnyFormat:
        return self.sources[0]

    @cached_property
    def setting(self) -> Setting:
        return self.parameters.setting

    @property
    def key(self) -> dict[str, Any]:
        """The fields of its TaskKey."""
        names = [source.name for source in self.sources]
        source = ",".join(names) if len(set(names)) > 1 else names[0]
        return {"op": self.op, "from": source, "to": self.to.name, "setting": self.setting}

    @property
    def is_draft(self) -> bool:
        return any(format.draft for format in (*self.sources, self.to))

    @cached_property
    def operand_bits(self) -> int:
        return sum(column.bits * (column.width or 1) for column in self.operands)

    @property
    def has_wide_rows(self) -> bool:
        return any(column.width for column in self.operands)

    @property
    def takes_text(self) -> bool:
        return any(column.is_text for column in self.operands)

    @property
    def gives_flags(self) -> bool:
        return bool(self.setting.flags)

    @property
    def gives_values(self) -> bool:
        """Whether a Python function's results are numbers of any type, and never codes."""
        return False

    def batch(self, origin: str = "", **arrays: Array) -> Any:
        return self.batch_type(self, arrays, origin)

    def switched(self, offered: Setting, **promises: Any) -> Self | None:
        """The task as a library does it with its switches so, or None if that is not what was asked for.

        `promises` are the parameters that its own specification sets.
        """
        given, asked = offered.given, self.setting.given
        for key, value in asked.items():
            if given.get(key) != value and (key in given or key not in self.open_choices()):
                return None
        return self.of(self.sources, self.to, dict(self.parameters) | given | promises)

    def facts(self) -> dict[str, Any]:
        """What an export says of itself."""
        named = {key: name for key, name in self.key.items() if key != "setting"}
        if self.op == CONVERT:
            del named["op"]
        return named | self.setting.given | self.defaults()
