import subprocess

import pytest
import yaml

from tests.support import EXAMPLES, ROOT, needs

WORKFLOWS = sorted([*(ROOT / ".github" / "workflows").glob("*.yml"), *EXAMPLES.glob("*.yml")])


@pytest.mark.parametrize("workflow", WORKFLOWS, ids=lambda path: path.name)
def test_actionlint_passes(workflow):
    done = subprocess.run([needs("actionlint"), workflow], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ([], ["build"]),
        (
            ["b.json", "my lib.json", "mine.yml", "notes.txt"],
            [
                "build",
                "--catalog=publish/mine.yml",
                "--report=publish/b.json",
                "--report=publish/my lib.json",
            ],
        ),
        (["a.yaml", "b.yaml"], None),
    ],
)
def test_pages_builds_with_what_is_in_the_publish_folder(tmp_path, files, arguments):
    steps = yaml.safe_load((ROOT / ".github" / "workflows" / "pages.yml").read_text())["jobs"]["build"][
        "steps"
    ]
    [script] = [step["run"] for step in steps if step.get("name") == "Build"]
    for name in files:
        (tmp_path / "publish").mkdir(exist_ok=True)
        (tmp_path / "publish" / name).touch()
    echoing = f'floatproof() {{ printf "%s\\n" "$@"; }}\n{script}'
    done = subprocess.run(["bash", "-ec", echoing], cwd=tmp_path, capture_output=True, text=True, check=False)
    if arguments:
        assert (done.returncode, done.stdout.splitlines()) == (0, arguments)
    else:
        assert done.returncode == 1 and "one catalog" in done.stderr
