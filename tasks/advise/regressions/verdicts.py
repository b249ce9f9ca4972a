"""Every row of `verdicts`, from the lake."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gpulake.base.errors import UsageError, suggest
from gpulake.base.text import compact_json
from gpulake.base.times import DAY, from_datetime
from gpulake.schemas.config.settings import Compare
from gpulake.tasks.advise.regressions.changes import what_changed
from gpulake.tasks.advise.regressions.configurations import Configuration, Figure, Row, is_named_by, read_benchmark
from gpulake.tasks.advise.regressions.judge import Judgement, Rules, against_chosen, against_history
from gpulake.tasks.advise.regressions.statistics import FALSE_ALARMS
from gpulake.tasks.engine import task
from gpulake.tasks.lake.query import Snapshot

_STILL_RUN = 7 * DAY  # A configuration that is this far behind its benchmark's latest run has been dropped.
_ORDER = ("regression", "improvement", "inconclusive", "no_change")


@dataclass(frozen=True)
class Asked:
    as_of: int
    benchmarks: Sequence[str] = ()
    last: int | None = None
    baseline: str | None = None
    candidate: str | None = None
    since: int = 0
    """Configurations that have not run since then are left out."""


@dataclass(frozen=True)
class _Pairing:
    configuration: Configuration
    candidate: Sequence[Row]
    earlier: Sequence[Row]
    """The chosen baseline's runs, or else the history."""

    @property
    def figures(self) -> list[Figure]:
        return [figure for figure in self.configuration.values if self.configuration.nights(figure, self.candidate)]


@task
def judge_benchmarks(snapshot: Snapshot, settings: Compare, asked: Asked) -> list[Row]:
    """Regressions first."""
    known = snapshot.benchmarks
    for name in set(asked.benchmarks) - set(known):
        raise UsageError(f'The lake has no runs of "{name}". {suggest(name, known)}')
    histories = [read_benchmark(snapshot, name, asked.as_of, settings.ignore) for name in asked.benchmarks or known]
    for name in filter(None, (asked.baseline, asked.candidate)):
        if not any(is_named_by(run, name) for history in histories for one in history for run in one.regular):
            raise UsageError(f'No run has "{name}" as its id, commit or tag. `gpulake runs --format json` lists them.')
    rows = [row for history in histories for row in judge_benchmark(snapshot, history, settings, asked)]
    return sorted(rows, key=lambda row: (_ORDER.index(row["verdict"]), row["benchmark"], row["params"]))


def judge_benchmark(
    snapshot: Snapshot, history: Sequence[Configuration], settings: Compare, asked: Asked
) -> Iterator[Row]:
    pairings = list(_pair(history, asked))
    chance = FALSE_ALARMS / max(sum(len(one.figures) for one in pairings), 1)
    for pairing in pairings:
        configuration = pairing.configuration
        judged = {figure: _judge(pairing, figure, settings, asked, chance) for figure in pairing.figures}
        if not judged:
            why = "Its runs have no trusted figure." if _succeeded(pairing.candidate) else "None of its runs succeeded."
            judged[Figure("telemetry", "", "duration_seconds", "value", "seconds", "lower")] = Judgement(
                "inconclusive", why
            )
        changes = compact_json(_changes(snapshot, history, pairing, judged))
        for figure, one in judged.items():
            candidate = [run for night in configuration.nights(figure, pairing.candidate) for run in night.run_ids]
            yield figure._asdict() | {
                "benchmark": configuration.benchmark,
                "params": configuration.params,
                "hardware": configuration.hardware,
                "against": asked.baseline,
                "verdict": one.verdict,
                "confirmation": one.confirmation,
                "baseline_value": one.baseline_value,
                "candidate_value": one.candidate_value,
                **dict(zip(("change_ratio", "change_low", "change_high"), one.change, strict=True)),
                "baseline_runs": compact_json([run for night in one.baseline for run in night.run_ids]),
                "candidate_runs": compact_json(candidate or [run["run_id"] for run in pairing.candidate]),
                "candidate_at": pairing.candidate[0]["at"],
                "reason": one.reason,
                "changes": changes,
            }


def _pair(history: Sequence[Configuration], asked: Asked) -> Iterator[_Pairing]:
    newest = max((run["at"] for one in history for run in one.regular), default=0)
    for configuration in history:
        runs = configuration.regular
        if asked.candidate:
            candidate = [run for run in runs if is_named_by(run, asked.candidate)]
        elif not runs or runs[-1]["at"] < max(newest - _STILL_RUN, asked.since):
            continue
        elif asked.last:
            candidate = _succeeded(runs)[-asked.last :] or runs[-1:]
        else:
            candidate = [run for run in runs if run["batch_id"] == runs[-1]["batch_id"]]
        if not candidate:
            continue
        ours = {run["run_id"] for run in candidate}
        if asked.baseline:
            earlier = [run for run in runs if is_named_by(run, asked.baseline) and run["run_id"] not in ours]
        else:  # The candidate's own night is no history.
            earlier = [
                run for run in runs if run["at"] < candidate[0]["at"] and run["batch_id"] != candidate[0]["batch_id"]
            ]
        yield _Pairing(configuration, candidate, _succeeded(earlier))


def _judge(pairing: _Pairing, figure: Figure, settings: Compare, asked: Asked, chance: float) -> Judgement:
    configuration = pairing.configuration
    rules = Rules(1 if figure.better == "lower" else -1, settings.least_effect, chance, settings.history)
    earlier, candidate = (configuration.nights(figure, runs) for runs in (pairing.earlier, pairing.candidate))
    if not earlier:
        why = (
            f"No {'run of the baseline' if asked.baseline else 'earlier run'} has this figure, parameters and hardware."
        )
        return Judgement("inconclusive", why, candidate_value=candidate[-1].values[-1])
    if asked.baseline:
        ours = {run["batch_id"] for run in pairing.candidate}
        others = configuration.nights(figure, (run for run in configuration.regular if run["batch_id"] not in ours))
        return against_chosen(earlier, candidate, others, rules)
    accepted = settings.accept.get(configuration.benchmark)
    reruns = configuration.nights(figure, _reruns(configuration, pairing.candidate[-1]))
    return against_history(earlier, candidate, rules, from_datetime(accepted) if accepted else 0, reruns)


def _reruns(configuration: Configuration, last: Row) -> Iterator[Row]:
    """The confirming runs that follow it, before any other regular one."""
    for run in configuration.runs[configuration.runs.index(last) + 1 :]:
        if run["purpose"] == "regular":
            return
        yield run


def _changes(
    snapshot: Snapshot, history: Sequence[Configuration], pairing: _Pairing, judged: Mapping[Figure, Judgement]
) -> list[str]:
    moved = [one for name in _ORDER[:2] for one in judged.values() if one.verdict == name]
    used = {run for night in (moved or list(judged.values()))[0].baseline for run in night.run_ids}
    before = [run for run in pairing.earlier if run["run_id"] in used] or pairing.earlier
    if not before:  # Then say how it differs from what the benchmark ran before.
        others = (run for one in history for run in one.regular if run["batch_id"] != pairing.candidate[0]["batch_id"])
        before = sorted((run for run in others if run["at"] < pairing.candidate[0]["at"]), key=lambda run: run["at"])[
            -1:
        ]
    return what_changed(snapshot, before, pairing.candidate, with_telemetry=bool(moved))


def _succeeded(runs: Sequence[Row]) -> list[Row]:
    return [run for run in runs if run["status"] == "succeeded"]
