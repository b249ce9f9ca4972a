"""gpulake as it is once installed, away from its checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import ROOT


def run(*command, **options):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def environment(folder, way):
    """The Python of a new environment that borrows this one's dependencies, but not its link to the checkout."""
    repository = _repository(folder / "repository")
    source = f"git+file://{repository}"
    if way == "wheel":
        run(sys.executable, "-m", "build", "--outdir", folder / "dist", repository)
        (source,) = folder.glob("dist/*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", folder / "env")
    python = folder / "env/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source)
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]))
    assert run(python, "-P", "-c", "import gpulake.tasks as t; print(t.__file__)").startswith(str(packages))
    assert not (packages / "tasks").exists()
    return python


def _repository(folder):
    """The working tree as a git repository of its own."""
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "all"]):
        run("git", *words, cwd=folder)
    return folder
