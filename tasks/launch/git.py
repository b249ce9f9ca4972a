"""What git says of a benchmark's folder and its revisions."""

import os
import re
import subprocess
from pathlib import Path

from gpulake.base.errors import UsageError
from gpulake.base.text import decode_text
from gpulake.schemas.records.steps import Checkout

# CI checks a commit out without its branch. A pull request's own branch comes before the one that it is merged into.
_BRANCH_VARIABLES = (
    "GITHUB_HEAD_REF",
    "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME",
    "CI_COMMIT_BRANCH",
    "BUILDKITE_BRANCH",
    "CIRCLE_BRANCH",
    "CHANGE_BRANCH",
    "BRANCH_NAME",
    "GITHUB_REF_NAME",
)
_PULL_REQUEST_VARIABLES = (
    "CI_MERGE_REQUEST_IID",
    "CI_EXTERNAL_PULL_REQUEST_IID",
    "BUILDKITE_PULL_REQUEST",
    "CIRCLE_PR_NUMBER",
    "CHANGE_ID",
    "SYSTEM_PULLREQUEST_PULLREQUESTNUMBER",
    "SYSTEM_PULLREQUEST_PULLREQUESTID",
    "BITBUCKET_PR_ID",
    "TRAVIS_PULL_REQUEST",
    "DRONE_PULL_REQUEST",
    "CI_COMMIT_PULL_REQUEST",
    "PULL_NUMBER",
)
_QUICK_SECONDS = 10


def checkout_of(folder: Path) -> Checkout:
    return Checkout(git_commit(folder), _git_branch(folder), pull_request())


def pull_request() -> str | None:
    """The one that CI is building. A fork's branch can have any name, `main` included."""
    if match := re.match(r"refs/pull/(\d+)/", os.environ.get("GITHUB_REF", "")):
        return match[1]
    numbers = (os.environ.get(name, "") for name in _PULL_REQUEST_VARIABLES)  # Some say "false" for none.
    # GitHub's event pull_request_target names only the branch.
    return next(filter(str.isdigit, numbers), None) or os.environ.get("GITHUB_HEAD_REF") or None


def git_commit(folder: Path, revision: str = "HEAD") -> str | None:
    return _ask(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")


def commits_with(folder: Path, commit: str) -> list[str]:
    """That commit and those that descend from it, up to the checked-out one. Empty if that is not among them."""
    if _ask(folder, "merge-base", "--is-ancestor", commit, "HEAD") is None:
        return []
    later = _ask(folder, "rev-list", "--ancestry-path", f"{commit}..HEAD") or ""
    return [git_commit(folder, commit) or commit, *later.split()]


def _git_branch(folder: Path) -> str | None:
    checked_out = _ask(folder, "symbolic-ref", "--quiet", "HEAD")
    if checked_out:
        return decode_text(os.fsencode(checked_out)).removeprefix("refs/heads/")
    return next(filter(None, map(os.environ.get, _BRANCH_VARIABLES)), None)


def repository_of(folder: Path) -> Path:
    root = _ask(folder, "rev-parse", "--show-toplevel")
    if root is None:
        raise UsageError(f"{folder} is in no git repository. Set the benchmark's `folder` to one.")
    return Path(root).resolve()


def require_commit(repository: Path, revision: str) -> str:
    if commit := git_commit(repository, revision):
        return commit
    step = "In CI, fetch it first."
    if _ask(repository, "rev-parse", "--is-shallow-repository") == "true":
        step = (
            'This clone is shallow. For a merge commit, run `git fetch --depth=2 origin "$(git rev-parse HEAD)"` '
            "and give HEAD^1."
        )
    raise UsageError(f'git knows no revision "{revision}" in {repository}. {step}')


def is_branch(repository: Path, name: str) -> bool:
    return _ask(repository, "show-ref", "--verify", "--quiet", f"refs/heads/{name}") is not None


def file_at(repository: Path, commit: str, file: Path) -> str | None:
    """None unless that commit has it."""
    if not file.is_relative_to(repository):
        return None
    command = ["git", "cat-file", "blob", f"{commit}:{file.relative_to(repository)}"]
    shown = subprocess.run(command, cwd=repository, capture_output=True)
    return None if shown.returncode else decode_text(shown.stdout)


def changed_files(repository: Path, *commits: str) -> list[str]:
    """Between two commits, or between one and the working tree."""
    return git(repository, "diff", "--name-only", "--no-renames", "-z", *commits, "--").stdout.split("\0")[:-1]


def tracked_files(worktree: Path) -> set[str]:
    return set(git(worktree, "ls-files", "-z").stdout.split("\0")[:-1])


def git(folder: Path, *words: str, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    """The repository's hooks are for its owner's checkouts."""
    command = ["git", "-c", "core.hooksPath=/dev/null", *words]
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, errors="surrogateescape", timeout=timeout
    )


def _ask(folder: Path, *words: str) -> str | None:
    try:
        answer = git(folder, *words, timeout=_QUICK_SECONDS)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    return answer.stdout.strip() if answer.returncode == 0 else None
