"""Each side of `ab` runs its own revision, or `ab` refuses."""

import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

import psutil
import pytest
import yaml

from tests.support.repository import ONLY_THE_TOOLS, RESULTS, Repository
from tests.support.user import is_gone, until

pytestmark = pytest.mark.slow

BENCH = "import kernel; print('step', kernel.SECONDS)"
# What setuptools leaves for an editable install of a flat layout: a finder that maps the package to the checkout.
FINDER = """
import importlib.util, sys
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "kernel" else None
sys.meta_path.append(Finder)
"""


@pytest.fixture
def project(user):
    """A Python project whose head is half as slow again."""
    made = Repository(user.folder / "my code")
    (made.folder / "src/kernel").mkdir(parents=True)
    made.commit("[project]\nname = 'kernel'", "pyproject.toml")
    made.commit(BENCH, "bench.py")
    for seconds in (1, 1.5):
        made.commit(f"SECONDS = {seconds}", "src/kernel/__init__.py")
    return made


@pytest.fixture
def environment(project):
    """A virtual environment within the checkout, and its site-packages."""
    venv.create(project.folder / ".venv", symlinks=True)
    return str(project.folder / ".venv/bin/python"), next(project.folder.glob(".venv/lib/*/site-packages"))


def configure(user, project, command, **settings):
    benchmark = {"command": command, "folder": str(project.folder), "results": RESULTS} | settings
    user.configure(benchmarks={"b": benchmark}, compare=ONLY_THE_TOOLS)


def change(user, *flags):
    (row,) = user("ab", "b", "--base", "HEAD~1", "--format", "json", *flags, code=3).json()
    return pytest.approx(row["change_ratio"])


@pytest.mark.parametrize("way", ["path file", "finder", "copy"])
def test_an_installed_package_gives_way_to_each_sides_own(user, project, environment, way):
    python, packages = environment
    source = project.folder / "src"
    if way == "path file":
        (packages / "kernel.pth").write_text(str(source))
    elif way == "finder":
        (packages / "kernel_finder.py").write_text(FINDER.format(str(source / "kernel/__init__.py")))
        (packages / "kernel.pth").write_text("import kernel_finder")
    else:
        shutil.copytree(source / "kernel", packages / "kernel")
    # A generated module, which no worktree has, and the user's own sitecustomize both still load.
    ((packages if way == "copy" else source) / "kernel/version.py").write_text("")
    (user.folder / "sitecustomize.py").write_text("import os; os.environ['CUSTOM'] = 'yes'")
    program = f"import kernel.version, os; os.environ['CUSTOM']; {BENCH}"
    configure(user, project, [python, "-c", program], env={"PYTHONPATH": str(user.folder)})
    assert change(user) == 0.5


@pytest.mark.parametrize("where", ["inherited", "configured"])
def test_absolute_paths_into_the_checkout_lead_into_each_worktree(user, project, monkeypatch, where):
    (user.folder / "link").symlink_to(project.folder)
    env = {"PYTHONPATH": f"/nowhere:{user.folder}/link/src"}
    if where == "inherited":
        monkeypatch.setenv("PYTHONPATH", env.pop("PYTHONPATH"))
    (project.folder / "data").write_text("untracked")
    script = f'test -f "{project.folder}/data" && "{sys.executable}" -S "{project.folder}/bench.py"'
    configure(user, project, ["sh", "-c", script], env=env)
    assert change(user) == 0.5


def test_a_build_that_installs_from_pwd_into_a_shared_place_is_made_again_for_each_turn(user, project, monkeypatch):
    monkeypatch.setenv("PWD", str(project.folder))
    copy = f"import os, shutil; shutil.copy(os.environ['PWD'] + '/src/kernel/__init__.py', '{user.folder}/kernel.py')"
    command = [sys.executable, "-B", "bench.py"]
    configure(user, project, command, build=[sys.executable, "-c", copy], env={"PYTHONPATH": str(user.folder)})
    assert change(user) == 0.5


def test_a_build_whose_product_stays_in_the_worktree_is_made_once(user, project):
    build = f"cut -d= -f2 src/kernel/__init__.py > built && echo >> {user.folder}/builds"
    configure(user, project, ["sh", "-c", "echo step $(cat built)"], build=["sh", "-c", build])
    assert change(user) == 0.5
    assert (user.folder / "builds").read_text() == "\n\n"


def refusal(user):
    return user("ab", "b", "--base", "HEAD~1", code=2).err


def test_a_side_that_reads_the_checkouts_code_in_a_way_that_cannot_be_redirected_is_refused(user, project, environment):
    python, packages = environment
    (packages / "kernel.pth").write_text(str(project.folder / "src"))
    configure(user, project, [python, "-I", "bench.py"])
    assert f"While HEAD~1 ran, {project.folder}/src/kernel/" in refusal(user)


def test_a_program_that_was_built_in_the_checkout_is_refused(user, project):
    shutil.copy(shutil.which("echo"), project.folder / "built")
    configure(user, project, [str(project.folder / "built"), "step", "1"])
    assert f"{project.folder}/built was opened" in refusal(user)


def test_a_script_that_was_copied_onto_the_path_is_refused(user, project, monkeypatch):
    for seconds in (1, 1.5):
        project.commit(f"#!/bin/sh\necho step {seconds} < pyproject.toml", "measure.sh")
    Path(shutil.copy(project.folder / "measure.sh", user.folder / "measure")).chmod(0o755)
    monkeypatch.setenv("PATH", f"{user.folder}:{os.environ['PATH']}")
    configure(user, project, ["measure"])
    assert f"{user.folder}/measure was opened" in refusal(user)


def test_a_benchmark_that_reads_nothing_of_either_revision_is_refused(user, project):
    configure(user, project, ["echo", "step", "1"])
    assert "opened no file of either revision, so the change to src/kernel/__init__.py" in refusal(user)


def commit_config(repository, name="b", compare=(), **settings):
    benchmark = {"command": ["sh", "-c", 'echo step "${SECONDS_:-$0}"', "1"], "results": RESULTS} | settings
    config = {"benchmarks": {name: benchmark}, "compare": ONLY_THE_TOOLS | dict(compare), "lake": "../lake"}
    return repository.commit(yaml.safe_dump(config), "gpulake.yaml")


@pytest.fixture
def tracked(user, monkeypatch):
    """A repository that has its own gpulake.yaml."""
    made = Repository(user.folder / "code")
    monkeypatch.chdir(made.folder)
    return made


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ({}, {"env": {"SECONDS_": "1.5"}}, "env.SECONDS_ none → 1.5"),
        (
            {"name": "old", "command": ["echo", "step", "1"]},
            {"command": ["echo", "step", "1.5"]},
            "step 1 → echo step 1.5",
        ),
        (
            {"params": {"n": 2}, "command": ["echo", "step", "{{ n }}"]},
            {"params": {"n": 3}, "command": ["echo", "step", "{{ n }}"]},
            "parameter n 2 → 3",
        ),
    ],
)
def test_each_side_runs_its_own_definition(user, tracked, before, after, said):
    commit_config(tracked, **before)
    head = commit_config(tracked, **after)
    markdown = user("ab", "b", "--base", "HEAD~1", "--format", "markdown", code=3).out
    assert "+50.0%" in markdown and said in markdown.replace("\\", "")
    assert f"Judged b: commit {head[:10]}, branch main." in markdown


def test_a_pull_request_accepts_its_own_slowdown_up_to_an_amount_and_the_next_one_cannot_use_that(user, tracked):
    commit_config(tracked)
    accept = {"accept": {"b": [{"figure": "step", "up_to": "25%", "reason": "It checks its input."}]}}
    commit_config(tracked, compare=accept, env={"SECONDS_": "1.2"})
    said = user("ab", "b", "--base", "HEAD~1", "--max-rounds", 4).out
    assert "0 regressions, 0 improvements, 1 accepted" in said and "It checks its input." in said
    commit_config(tracked, compare=accept, env={"SECONDS_": "1.4"})
    assert "step +16.7%" in user("ab", "b", "--base", "HEAD~1", code=3).err
    assert "compare.accept allows only 25%" in user("ab", "b", "--base", "HEAD~2", code=3).out


@pytest.mark.real
def test_a_file_outside_git_accepts_by_commit_as_the_message_says(user, project):
    configure(user, project, [sys.executable, "bench.py"], env={"PYTHONPATH": "src"})
    suggested = user("ab", "b", "--base", "HEAD~1", code=3).err.partition("set compare.accept to ")[2]
    config = yaml.safe_load((user.folder / "gpulake.yaml").read_text())
    user.configure(**config | {"compare": ONLY_THE_TOOLS | {"accept": yaml.safe_load(suggested.strip(".\n"))}})
    assert "1 accepted" in user("ab", "b", "--base", "HEAD~1").out
    project.commit("SECONDS = 2", "src/kernel/__init__.py")
    assert change(user) == 1 / 3


def test_a_commit_is_not_judged_against_itself_where_there_is_a_change_to_judge(user, tracked, monkeypatch):
    commit_config(tracked)
    monkeypatch.setenv("GITHUB_REF", "refs/pull/7/merge")
    assert "are the same commit" in user("ab", "b", "--base", "main", code=2).err
    monkeypatch.delenv("GITHUB_REF")
    with (tracked.folder / "gpulake.yaml").open("a") as file:
        file.write("# edited")
    assert "Commit your change first" in user("ab", "b", "--base", "main", code=2).err


@pytest.mark.parametrize("is_janitor_killed", [False, True])
def test_a_killed_ab_leaves_no_build_and_no_worktree(user, project, is_janitor_killed):
    configure(user, project, ["true"], build=["sh", "-c", f"setsid sleep 300 & touch {user.folder}/building; wait"])
    process = user.start("ab", "b", "--base", "HEAD~1")
    until((user.folder / "building").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    worktree = Path(project.git("worktree", "list", "--porcelain").split("\nworktree ")[1].splitlines()[0])
    if is_janitor_killed:
        next(child for child in children if "revisions.worktrees" in " ".join(child.cmdline())).kill()
    process.send_signal(signal.SIGKILL)
    process.wait()
    until(lambda: all(map(is_gone, children)), seconds=30)
    if is_janitor_killed:
        assert worktree.exists()
        user("ab", "b", "--base", "HEAD~1", "--build", "false", code=2)
    assert not worktree.parent.parent.exists()
    assert len(subprocess.check_output(["git", "worktree", "list"], cwd=project.folder).splitlines()) == 1
