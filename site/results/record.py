"""Run built-in targets, and save their reports in this folder, for the compatibility matrix.

Every conversion runs on the vectors. From float32, each format is then swept in full, once for each overflow
switch, in the library's first rounding.
"""

import argparse
from pathlib import Path

from floatproof import check, get_format
from floatproof.targets.registry import BUILT_IN

# About 100 ns an input, which is several minutes for each sweep.
TOO_SLOW = {"gfloat"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("targets", nargs="*", help="by default, every library")
parser.add_argument("--device")
parser.add_argument("--jobs", type=int)
parser.add_argument("--out", type=Path, default=Path(__file__).parent)
arguments = parser.parse_args()

for target in arguments.targets or [name for name in BUILT_IN if name != "floatproof"]:
    report = check(target, device=arguments.device)
    first_roundings: dict[str, str | None] = {}
    for index, result in enumerate(report.results):
        goal, setting = get_format(result.to), result.setting
        if result.source != "float32" or result.verdict not in ("pass", "fail") or target in TOO_SLOW:
            continue
        if (
            getattr(goal, "bits", 64) <= 16
            and first_roundings.setdefault(goal.name, setting.rounding) == setting.rounding
        ):
            print(target, result.name, flush=True)
            options = {"rounding": setting.rounding, "overflow": setting.overflow, "jobs": arguments.jobs}
            (report.results[index],) = check(
                target, "float32", goal, exhaustive=True, device=arguments.device, **options
            ).results
    name = target + (f"-{arguments.device}" if arguments.device else "")
    (arguments.out / f"{name}.json").write_text(report.to_json())
