"""How many runs are to come, and what each will be."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from gpulake.base.quantities import counted
from gpulake.flows.steps.searching import most_probes
from gpulake.schemas.config.checks import RUN_VALUES
from gpulake.schemas.config.secrets import secrets_of_run
from gpulake.schemas.config.settings import Config
from gpulake.schemas.templates import describe_parameters, fill
from gpulake.tasks.launch.plan import PlannedRun
from gpulake.tasks.launch.slurm.submission import own_options


class RunTally:
    def __init__(self, config: Config, plans: Mapping[str, Sequence[PlannedRun]]) -> None:
        self._config, self._plans = config, plans
        self._started = 0
        self.most = sum(map(self.most_of, plans))
        self._at_most = "at most " if any(map(self.is_searched, plans)) else ""

    def most_of(self, name: str) -> int:
        runs_a_point = most_probes(self._config.benchmark(name)) if self.is_searched(name) else 1
        return len(self._plans[name]) * runs_a_point

    def count(self) -> str:
        """Words for the run that starts now."""
        self._started += 1
        return f"({self._started} of {self._at_most}{self.most})" if self.most > 1 else ""

    def preview(self) -> Iterator[str]:
        """Each configuration with its commands, for a dry run."""
        for name, planned_runs in self._plans.items():
            for planned in planned_runs:
                if planned.repeat_index == 0:
                    repeats = sum(other.params == planned.params for other in planned_runs)
                    yield from self._describe(name, planned, repeats)
        yield f"That would be {self._at_most}{counted(self.most, 'run')}. Nothing was started."

    def is_searched(self, name: str) -> bool:
        return self._plans[name][0].is_search_of(self._config.benchmark(name))

    def _describe(self, name: str, planned: PlannedRun, repeats: int) -> Iterator[str]:
        benchmark = self._config.benchmark(name)
        how_often = counted(repeats, "run")
        if self.is_searched(name):
            ((searched, span),) = benchmark.search.items()
            how_often = f"a search of {searched} from {span.lowest:g} to {span.highest:g}"
        secrets = secrets_of_run(self._config, name, planned.params, {})
        yield f"{f'{name} {describe_parameters(secrets.redact_settings(planned.params))}'.strip()}: {how_often}"

        unknown = {key: f"{{{{ {key} }}}}" for key in (*RUN_VALUES, *benchmark.search)}
        values = {**unknown, **planned.params}
        commands = {"server": benchmark.server.command if benchmark.server else None, "command": benchmark.command}
        for role, command in commands.items():
            if command:
                yield f"  {role}: {shlex.join(secrets.redact(fill(word, values)) for word in command)}"
        if benchmark.slurm:
            yield f"  sbatch: {secrets.redact(shlex.join(own_options(benchmark.slurm, values)))}"
        if job := benchmark.kubernetes:
            resources = {fill(key, values): fill(amount, values) for key, amount in job.resources.items()}
            yield f"  job: {fill(job.image, values) if job.image else job.manifest} {describe_parameters(resources)}"
