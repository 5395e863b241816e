"""An operation is a subclass of Task, and each instance of it is one task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

from floatproof.arrays.bits import Array
from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.errors import InputError
from floatproof.operations.batch import Batch, Signature, Sources
from floatproof.operations.golden import Document
from floatproof.operations.parameters import ONLY_OF_KERNELS, Options, Parameters
from floatproof.operations.reference import Reference
from floatproof.operations.table import Table
from floatproof.reports.schema import CONVERT, Setting

Test = Callable[..., Array]
"""A function from a sweep's first case number in a chunk, and the chunk's results, to its wrong rows."""
OF_CASTS = ("rounding", "overflow", "random_bits", "tininess", "scale_rule", "strict_nan", "strict_blocks")
"""The options that say how a cast or a quantizer rounds."""


class Selectable(ABC):
    """The methods by which the registry and the planner turn a user's words into tasks."""

    op: ClassVar[str]
    """The name for --op and in reports. Several operations may share one, and differ in their formats."""
    takes: ClassVar[str]
    """The formats that the operation accepts, in words."""
    takes_integers: ClassVar[bool] = False
    is_run_unasked: ClassVar[bool] = True
    """Whether a built-in target runs it when only its `op` is named. Else it needs `all`, or an integer."""

    @classmethod
    @abstractmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool: ...

    @classmethod
    @abstractmethod
    def read_parameters(cls, sources: Any, to: Any, options: Options) -> Parameters:
        """Raises InputError if an option is invalid, or contradicts the formats."""

    @classmethod
    def is_meant(cls, sources: Sources, to: AnyFormat, options: Options) -> bool:
        """Whether the options ask for this operation, where a later one accepts the same formats."""
        return True

    @classmethod
    def completed(cls, sources: Sources, to: AnyFormat | None) -> tuple[Sources, AnyFormat]:
        """All the formats, where the user gave only some."""
        to = to or sources[0]
        return sources or (to,), to

    @classmethod
    def usual_formats(cls, catalog: Catalog, named: Sequence[AnyFormat]) -> list[tuple[Sources, AnyFormat]]:
        """The formats that a built-in target is asked about, unless the user gives both --from and --to."""
        return []

    def open_choices(self) -> set[str]:
        """The parameters that can be required of a library which has no switch for them."""
        return set()

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        """The options that do nothing for this task, each with the reason."""
        of_dots = dict.fromkeys(("length", "unit", "accumulator"), "without --op dot")
        of_kernels = dict.fromkeys(ONLY_OF_KERNELS, f"for {self.op}")
        of_functions = dict.fromkeys(("max_ulp", "domain"), "unless --op is a function, such as exp")
        return {"constants": "without --op constants"} | of_dots | of_kernels | of_functions


class Exportable(ABC):
    """The methods that `floatproof export` and `floatproof vectors` call."""

    @abstractmethod
    def table(self, full: bool) -> Table:
        """The cases with the exact engine's answers, from which the exports are made."""

    @abstractmethod
    def document(self, full: bool) -> Document:
        """The cases with the engine's answers under every setting, as JSON."""

    def named_arrays(self) -> dict[str, Array]:
        """The arrays of the .npz export, unless those are the table's columns."""
        return {}

    def steps(self) -> list[tuple[int, int, str]]:
        """Ranges of inputs, each with the one answer that they share."""
        raise InputError(
            "a step table has one input for each result, and is only for conversions between floats"
        )

    def defaults(self) -> dict[str, str]:
        """The choices that an export is made with, where a check would leave them open."""
        return {}

    def table_facts(self) -> dict[str, str]:
        """Further facts for the head of an exported table, such as the shape of its tensors."""
        return {}

    @classmethod
    def golden_files(cls, catalog: Catalog) -> dict[str, Callable[[], Document]]:
        """The operation's files in vectors/, each with the function that computes it."""
        return {}

    @classmethod
    def pinned_files(cls, catalog: Catalog) -> Mapping[str, Callable[[], Document | bytes]]:
        """The files that vectors/ has no room for. The site offers them, and the manifest pins them."""
        return {}


class Task(Signature, Selectable, Exportable):
    """An operation with its formats and its parameters: the subject of one result, or of one export."""

    method: ClassVar[str]
    """The method by which a built-in target offers the operation."""
    noun: ClassVar[str] = "operation"
    row_noun: ClassVar[str] = "block"
    """What one case is called, where it has many codes."""
    width_option: ClassVar[str] = "layout"
    """The option that decides how many codes a case has. A capture may show a `length` by itself."""
    batch_type: ClassVar[type[Batch]] = Batch
    needs_short_arrays: ClassVar[bool] = False
    """Whether every case runs again in a short array, since no few probes can stand for the others."""

    @classmethod
    def of(cls, sources: Sources, to: AnyFormat, options: Options) -> Self:
        return cls(sources, to, cls.read_parameters(sources, to, options))

    @abstractmethod
    def cases(self) -> Sequence[Batch]:
        """The operands of a check: the golden file's, and then any further ones."""

    @abstractmethod
    def references(self, flags: bool = False) -> Sequence[Reference[Any]]:
        """One reference for each behaviour that is allowed. `flags` says whether flags will be judged."""

    @property
    def caveats(self) -> tuple[str, ...]:
        """What a check of this task leaves untried."""
        return ()

    def possible_kinds(self) -> list[str]:
        """The kinds of case that a capture should cover."""
        return []

    @property
    def key(self) -> dict[str, Any]:
        """The fields of the task's TaskKey."""
        names = [source.name for source in self.sources]
        source = ",".join(names) if len(set(names)) > 1 else names[0]
        return {"op": self.op, "from": source, "to": self.to.name, "setting": self.setting}

    @property
    def is_draft(self) -> bool:
        return any(format.draft for format in (*self.sources, self.to))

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
        """The task under a library's switches, or None if the user asked for another setting.

        `promises` are the parameters that the library's own specification sets.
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

    # Only an operation that can number its cases has a sweep.

    def sweep_size(self) -> tuple[int, str]:
        """How many cases --exhaustive runs and, unless those are all, a note that says so."""
        return 0, f"Not exhaustive: {self.op} is checked only on the test vectors."

    @property
    def is_always_swept(self) -> bool:
        """Whether a check sweeps the task even without --exhaustive."""
        return False

    def numbered(self, numbers: Array) -> Batch:
        """The cases of a sweep that have these numbers."""
        raise NotImplementedError

    def quick_test(self, judge: Reference[Any]) -> Test | None:
        """A faster way than `judge.wrong` through a sweep, if there is one."""
        return None


def for_each_operand(sources: Sources, count: int) -> Sources:
    """The formats of --from, in which a single format stands for all `count` operands."""
    return sources * count if len(sources) == 1 else sources
