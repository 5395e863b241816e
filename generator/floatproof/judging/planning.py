"""From what the user asked for to the conversions that each target is asked about."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import Catalog, builtin
from floatproof.catalog.errors import InputError, warn, warn_unused
from floatproof.catalog.format import Format
from floatproof.catalog.yamlfile import YamlFile
from floatproof.operations.parameters import Setting, checked_setting
from floatproof.operations.task import Job
from floatproof.reports.schema import TargetInfo
from floatproof.targets.base import TargetSpec
from floatproof.targets.registry import BUILT_IN, module_for
from floatproof.targets.transports.profile import Entry, Profile
from floatproof.targets.transports.reads import files_of


@dataclass(frozen=True)
class Request:
    spec: TargetSpec
    catalog: Catalog
    source: AnyFormat | None
    target: AnyFormat | None
    setting: Setting


class Part(NamedTuple):
    spec: TargetSpec
    jobs: list[Job]
    entry: str | None = None


class Agenda(NamedTuple):
    info: TargetInfo
    parts: list[Part]
    asked: Setting
    files: list[Path]
    """Those that the target is made of."""

    @property
    def jobs(self) -> list[Job]:
        return [job for part in self.parts for job in part.jobs]


def plan(request: Request) -> Agenda:
    what = request.spec.what
    if isinstance(what, str) and what.lower().endswith((".yaml", ".yml")) and not what.startswith("exec:"):
        reason = "with a profile: say so in its entries"
        warn_unused(reason, array=request.spec.array, binary=request.spec.binary)
        return _from_profile(request, request.spec.folder / what)
    module = _checked_module(request.spec)
    if module in BUILT_IN:
        return Agenda(
            TargetInfo(name=module), [Part(request.spec, _library_jobs(request))], request.setting, []
        )
    if request.source is None and request.target is None:
        raise InputError("say which conversion this target does, as in --from float32 --to bfloat16")
    job = _job(request.source or builtin("float32"), request.target or builtin("float32"), request.setting)
    name = what if isinstance(what, str) else getattr(what, "__name__", type(what).__name__)
    return Agenda(TargetInfo(name=name), [Part(request.spec, [job])], request.setting, files_of(request.spec))


def _checked_module(spec: TargetSpec) -> str:
    module = module_for(spec)
    if module != "c":
        warn_unused("unless the target is a C function", array=spec.array)
    if module != "program":
        warn_unused("unless the target is an exec: program", binary=spec.binary)
    return module


def _job(source: AnyFormat, target: AnyFormat, asked: Setting) -> Job:
    return Job(source, target, checked_setting(source, target, asked))


def _library_jobs(request: Request) -> list[Job]:
    """Encoding from the four wide formats, decoding to those that hold a format, and both for blocks."""
    catalog = request.catalog
    wide = catalog.sources
    if request.source and request.target:
        return [_job(request.source, request.target, request.setting)]
    named = [side for side in (request.source, request.target) if side]
    formats = list(
        dict.fromkeys([*catalog.formats.values(), *(side for side in named if isinstance(side, Format))])
    )
    pairs: list[tuple[AnyFormat, AnyFormat]] = [(a, b) for b in formats for a in wide if not b.holds(a)]
    pairs += [(a, b) for a in formats for b in wide if b.holds(a) and a != b]
    single, brain, double = builtin("float32"), builtin("bfloat16"), builtin("float64")
    for block in catalog.blocks.values():
        pairs += [(single, block), (brain, block), (block, single), (block, double)]
    jobs, refusal = [], InputError("there is no such conversion; give both --from and --to")
    for source, target in pairs:
        if request.source in (None, source) and request.target in (None, target):
            # A setting narrows the list to the conversions for which it means something.
            try:
                jobs.append(_job(source, target, request.setting))
            except InputError as error:
                refusal = error
    if not jobs:
        raise refusal
    return jobs


def _from_profile(request: Request, path: Path) -> Agenda:
    file = YamlFile(path)
    profile = file.parse(Profile)
    parts, files = [], [path]
    for index, entry in enumerate(profile.conversions):
        spec = replace(
            request.spec,
            what=entry.target,
            folder=path.parent.resolve(),
            array=entry.array,
            binary=entry.binary,
        )
        try:
            _checked_module(spec)
            files += files_of(spec)
            source, target = request.catalog.find(entry.source), request.catalog.find(entry.to)
            if request.source in (None, source) and request.target in (None, target):
                parts.append(Part(spec, [_entry_job(entry, source, target, request.setting)], entry.target))
        except InputError as error:
            raise file.error(("conversions", index), str(error)) from None
    info = TargetInfo(name=profile.name or path.name, version=profile.version)
    return Agenda(info, parts, request.setting, files)


def _entry_job(entry: Entry, source: AnyFormat, target: AnyFormat, asked: Setting) -> Job:
    """Where an option and the entry disagree, the option holds, and says so."""
    own = entry.model_dump(include=set(Setting.model_fields), exclude_none=True)
    options = asked.model_dump(exclude_none=True)
    as_written = _job(source, target, Setting(**(options | own)))
    job = _job(source, target, Setting(**(own | options)))
    for key in options:
        written, used = getattr(as_written.setting, key), getattr(job.setting, key)
        if written != used:
            warn(f"--{key.replace('_', '-')} {used} overrides the profile's {written} for {entry.target}")
    if entry.scale_rule and not job.quantizes:
        warn(f"scale_rule does nothing for the dequantizer {entry.target}")
    return job
