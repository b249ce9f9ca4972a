"""The two sides of `ab`: each revision with its own definition of the benchmark, in its own worktree."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from gpulake.base.errors import UsageError
from gpulake.base.logging import log
from gpulake.flows.launchers.slurm import shared_folder
from gpulake.flows.steps.batch import Batch, run_batch
from gpulake.flows.steps.land_run import LandedRun
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.compare import Acceptance
from gpulake.schemas.config.file import ConfigSource, with_benchmark
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.steps import Checkout
from gpulake.schemas.records.verdict import describe_look_alike
from gpulake.tasks.advise.regressions.renames import names_are_alike
from gpulake.tasks.lake.store import Store
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.git import checkout_of, file_at, git_commit, is_branch, repository_of, require_commit
from gpulake.tasks.launch.plan import FixedPlan, PlannedRun
from gpulake.tasks.launch.revisions.tree import RevisionTree
from gpulake.tasks.launch.revisions.worktrees import temporary_worktrees

_WATCHED_TURNS = 2  # Watching for longer would sooner catch an editor than the benchmark.


@dataclass(frozen=True)
class Revision:
    name: str
    """As the user gave it."""
    commit: str
    checkout: Checkout
    repository: Path
    benchmark_name: str
    config: Config
    """Today's, with the revision's own benchmark and the entries of `compare.accept` that can be in force for it."""
    has_own_file: bool

    @property
    def benchmark(self) -> Benchmark:
        return self.config.benchmark(self.benchmark_name)


def read_revisions(config: Config, name: str, base: str, head: str) -> dict[str, Revision]:
    """A side that does not define the benchmark takes the head's definition, and the head takes today's."""
    repository = repository_of(config.benchmark(name).folder)
    commits = {revision: require_commit(repository, revision) for revision in (base, head)}
    files = {revision: _config_at(config, repository, revision, commit) for revision, commit in commits.items()}
    head_config = _with_definition(config, name, files[head], repository)
    base_config = _with_definition(head_config, name, files[base], repository)

    # An entry without a commit belongs to the change that adds it, and only a file in git shows which that is.
    entries = config.acceptances(name)
    by_commit = [entry for entry in entries if entry.commit]
    base_file = files[base]
    inherited = [entry for own in base_file.compare.accept.values() for entry in own] if base_file else []
    has_own_file = any(files.values())
    for entry in by_commit:
        if not git_commit(repository, entry.commit or ""):
            log.warning(f"compare.accept names the commit {entry.commit}, which git does not know here.")
    here = checkout_of(repository)

    def revision(asked: str, own: Config, accepted: list[Acceptance]) -> Revision:
        checked_out_branch = here.branch if commits[asked] == here.commit else None
        branch = asked if is_branch(repository, asked) else checked_out_branch
        compare = own.compare.model_copy(update={"accept": {name: accepted}})
        checkout = replace(here, commit=commits[asked], branch=branch)
        own = own.model_copy(update={"compare": compare})
        return Revision(asked, commits[asked], checkout, repository, name, own, has_own_file)

    return {
        "base": revision(base, base_config, [*by_commit, *inherited]),
        "head": revision(head, head_config, entries if has_own_file else by_commit),
    }


def _config_at(config: Config, repository: Path, revision: str, commit: str) -> Config | None:
    """None unless that commit has the configuration's file."""
    file = config.origin.file
    text = file_at(repository, commit, file) if file else None
    if file is None or text is None:
        return None
    return ConfigSource(name=f"{file.name} at {revision}", text=text, folder=file.parent).section(
        "benchmarks", "compare"
    )


def _with_definition(config: Config, name: str, file: Config | None, repository: Path) -> Config:
    known_as = _name_in(file, config, name) if file else None
    if file is None or known_as is None or not file.benchmarks[known_as].folder.resolve().is_relative_to(repository):
        return config
    keys = file.benchmarks[known_as].model_dump(exclude_none=True) | {
        "former_names": config.benchmarks[name].former_names
    }
    return with_benchmark(config, name, {**keys, **config.origin.flags}, anew=True)


def _name_in(file: Config, today: Config, name: str) -> str | None:
    benchmark = today.benchmark(name)
    if known_as := next((own for own in (name, *today.former_names(name)) if own in file.benchmarks), None):
        return known_as
    vanished = [own for own in file.benchmarks if own not in today.benchmarks and benchmark.former_names is None]
    program = (benchmark.command or [])[:2]
    alike = (
        own for own in vanished if (file.benchmarks[own].command or [])[:2] == program or names_are_alike(name, own)
    )
    if former := next(alike, None):
        log.warning(describe_look_alike(name, former))
    return former


@dataclass
class Side:
    revision: Revision
    tree: RevisionTree
    batch: Batch
    folder: Path
    turns: int = 0

    @property
    def builds_elsewhere(self) -> bool:
        """Whether the other side's build may have replaced this one's, as in a shared environment or an image."""
        installs = any("install" in word for word in self.revision.benchmark.build or ())
        return installs or not self.tree.has_read_its_build


class Sides:
    def __init__(self, sides: Mapping[str, Side], store: Store, cancelled: Cancellation) -> None:
        self._sides, self._store, self._cancelled = sides, store, cancelled
        self._last_built: Side | None = None

    @property
    def have_read_their_code(self) -> bool:
        return any(side.tree.has_read_itself for side in self._sides.values())

    def take_turn(self, name: str, planned_runs: Sequence[PlannedRun]) -> list[LandedRun]:
        side = self._sides[name]
        if side is not self._last_built and side.builds_elsewhere:
            self._build(side)
        config, benchmark = side.revision.config, _moved(side.revision.benchmark, side.tree, side.folder)
        config = config.model_copy(update={"benchmarks": {**config.benchmarks, side.batch.benchmark: benchmark}})
        plan = FixedPlan([replace(planned, repeat_index=side.turns) for planned in planned_runs])
        side.turns += 1
        search_path = benchmark.env.get("PATH", os.environ.get("PATH", ""))
        with side.tree.watched(side.revision.name, search_path) if side.turns <= _WATCHED_TURNS else nullcontext():
            return list(run_batch(replace(side.batch, config=config), plan, self._store, self._cancelled))

    def _build(self, side: Side) -> None:
        if command := side.revision.benchmark.build:
            log.info(f"Building {side.revision.name}")
            if problem := side.tree.build(command, side.folder, self._cancelled):
                secrets = known_secrets(side.revision.config)
                raise UsageError(secrets.redact(f"The build of {side.revision.name} {problem}"))
            self._last_built = side


@contextmanager
def checked_out(
    revisions: Mapping[str, Revision],
    changed: Sequence[str],
    tags: Mapping[str, str],
    store: Store,
    cancelled: Cancellation,
) -> Iterator[Sides]:
    """`revisions` has the `base` and the `head`, and `changed` names the code that differs between them."""
    head = revisions["head"]
    within = shared_folder(head.benchmark.slurm) if head.benchmark.slurm else None
    if within:
        within.mkdir(parents=True, exist_ok=True)
    with temporary_worktrees(head.repository, within) as worktrees:
        sides = {}
        for (name, revision), other_name in zip(revisions.items(), reversed(list(revisions)), strict=True):
            tree = RevisionTree(worktrees, name, other_name, revision.commit, changed)
            within_repository = revision.benchmark.folder.resolve().relative_to(head.repository)
            if not (tree.root / within_repository).is_dir():
                raise UsageError(f"The revision {revision.name} has no folder {within_repository}. Choose another.")
            batch = Batch(
                revision.config, head.benchmark_name, {**tags, "side": name}, "ab", checkout=revision.checkout
            )
            sides[name] = Side(revision, tree, batch, tree.root / within_repository)
        yield Sides(sides, store, cancelled)


def _moved(benchmark: Benchmark, tree: RevisionTree, folder: Path) -> Benchmark:
    """After the build, since a path leads into the worktree only once that has the file. A virtual environment
    is borrowed from the checkout."""

    def moved_command(words: Sequence[str]) -> list[str]:
        in_checkout = benchmark.folder / words[0]
        is_environments = (
            "/" in words[0] and (in_checkout.parent.parent / "pyvenv.cfg").exists() and not (folder / words[0]).exists()
        )
        return [str(in_checkout) if is_environments else tree.redirected(words[0]), *map(tree.redirected, words[1:])]

    server, results = benchmark.server, benchmark.results
    if server:
        server = server.model_copy(update={"command": moved_command(server.command)})
    if results and results.path:
        results = results.model_copy(update={"path": tree.redirected(results.path)})
    command = benchmark.command and moved_command(benchmark.command)
    moved = {"command": command, "server": server, "results": results, "env": tree.environment(benchmark.env)}
    return benchmark.model_copy(update={**moved, "folder": folder})
