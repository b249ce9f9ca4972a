"""A benchmark as a git revision defines it."""

from dataclasses import dataclass, replace
from pathlib import Path

from gpulake.base.logging import log
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.compare import Acceptance
from gpulake.schemas.config.file import ConfigSource, with_benchmark
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.steps import Checkout
from gpulake.schemas.records.verdict import describe_look_alike
from gpulake.tasks.advise.regressions.renames import names_are_alike
from gpulake.tasks.launch.git import checkout_of, file_at, git_commit, is_branch, repository_of, require_commit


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
        branch = asked if is_branch(repository, asked) else here.branch if commits[asked] == here.commit else None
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
