"""The package as a user gets it."""

import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from support import ROOT, shell

import bltools


def test_the_wheel_runs_outside_the_checkout_where_nothing_can_be_written():
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, name)
    shutil.copytree(ROOT / "bltools", "bltools", ignore=shutil.ignore_patterns("__pycache__"))
    build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-q", "-w", "dist", "."]
    subprocess.run(build, check=True)
    site = Path("site").absolute()
    zipfile.ZipFile(next(Path("dist").iterdir())).extractall(site)
    # A file in place of each cache folder stops even the superuser from writing there.
    for folder in [site / "bltools", *(path for path in (site / "bltools").iterdir() if path.is_dir())]:
        (folder / "__pycache__").touch()
    Path("work").mkdir()
    environment = os.environ | {"PYTHONPATH": str(site), "HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    line = f"{sys.executable} -c 'import bltools; print(bltools.__file__)'; "
    line += "bl rir --example | bl rir - --records 4 --seed 1"
    result = shell(
        f"{line} | bl mix --signals noise --seed 1 | bl infer | bl score --format csv", env=environment, cwd="work"
    )
    assert result.returncode == 0, result.stderr
    place, _, scores = result.stdout.splitlines()
    assert place.startswith(str(site)) and float(scores.split(",")[3]) < 5


def test_each_command_has_an_example_and_the_reference_is_current():
    text = runpy.run_path(str(ROOT / "docs/reference.py"))["reference"]()
    assert text == (ROOT / "docs/reference.md").read_text(), "run make docs"
    for name in bltools.COMMANDS:
        section = text.split(f"## bl {name.rstrip('_')}\n")[1].split("Options:")[0]
        assert section.count(f"bl {name.rstrip('_')}") >= 2 and getattr(bltools, name).__doc__


def test_shell_completion():
    words = {"_BL_COMPLETE": "complete_bash", "COMP_WORDS": "bl score --rep", "COMP_CWORD": "2"}
    assert shell("bl", env=os.environ | words).stdout.split() == ["--report"]
