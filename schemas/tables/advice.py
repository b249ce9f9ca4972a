"""The tables of advice. Each piece of advice is one object, and its own commit."""

from typing import get_args

import pyarrow as pa

from gpulake.schemas.records.recommendation import Confirmation, PolicyName, Proof, Resource, Term, VerdictName
from gpulake.schemas.records.run import Better, Origin
from gpulake.schemas.tables.columns import BOOLEAN, NUMBER, TEXT, TIME, Column, Table

_BY_DAY = (Column("dt", pa.date32(), "The UTC date of `as_of`."),)
_ADVICE = (
    Column("advice_id", TEXT, "Its time, and a hash of what was asked."),
    Column("as_of", TIME, "Nothing later was looked at."),
)


def _text(name: str, doc: str, *choices: str) -> Column:
    return Column(name, TEXT, doc, nullable=True, choices=choices)


def _number(name: str, doc: str) -> Column:
    return Column(name, NUMBER, doc, nullable=True)


RECOMMENDATIONS = Table(
    "recommendations",
    "A row a container or benchmark configuration, term and resource. Amounts are cores, bytes, or shares of a GPU.",
    _BY_DAY,
    (
        *_ADVICE,
        Column("cluster", TEXT, "The cluster."),
        _text("namespace", "A workload's namespace."),
        _text("workload", "Its name."),
        _text("workload_kind", "Its kind; null where it was told from its pods' names."),
        _text("container", "The container."),
        _text("benchmark", "Or a benchmark's name."),
        _text("params", "Its parameters, as in `runs`."),
        Column("term", TEXT, "How far back it looked.", choices=get_args(Term)),
        Column("window_end", TIME, "The term's end: for a fleet, that of its newest hour."),
        Column("is_preferred", BOOLEAN, "Whether this is the longest term with enough data."),
        Column("policy", TEXT, "The policy.", choices=get_args(PolicyName)),
        Column("resource", TEXT, "What is sized.", choices=get_args(Resource)),
        Column("status", TEXT, "Whether there is advice.", choices=("ok", "declined")),
        _number("current_request", "What one replica requests now."),
        _number("current_limit", "Its limit; for a GPU, the device's usable bytes."),
        _number("request_value", "The request to set."),
        _number("limit_value", "The limit to set; null to leave it. For a GPU, the slice's usable bytes."),
        _number("peak_value", "The highest use in the term; for a GPU, of memory."),
        _text("gpu_model", "The card."),
        _text("current_profile", "Its MIG profile now, or `whole`."),
        _text("mig_profile", "The profile to use, `whole` or `idle`."),
        _text("setting", "What to change in the workload along with it."),
        Column("is_idle", BOOLEAN, "Whether its GPU showed no activity in the term.", nullable=True),
        Column("reason", TEXT, "The rule and the observation that set the number, or why there is none."),
        Column("evidence", TEXT, "The same as JSON, with the number of intervals or runs."),
        _number("coverage", "The share of the term in which a workload was seen, 0 to 1."),
        _text("held_out", "How the rule fared on the last quarter of the term, given only the rest."),
        Column("held_out_breached", BOOLEAN, "Whether it fell short there.", nullable=True),
        _number("mean_replicas", "The replicas that ran, on average over the term."),
        _number("current_replicas", "Those that ran at its end."),
        _number("saving", "The fall in the request times `mean_replicas`; negative where it grows."),
        _number("saving_per_month", "The same in money, for 730 hours."),
        _text("proof", "What running the benchmark at this size showed.", *get_args(Proof)),
        _text("proof_detail", "The figures, and how the size was enforced."),
    ),
)

CAPACITY = Table(
    "capacity",
    "A row a scheduler, pool and resource, in cores, bytes or counts. Two schedulers can describe the same machines.",
    _BY_DAY,
    (
        *_ADVICE,
        Column("measured_at", TIME, "The moment that it describes."),
        Column("cluster", TEXT, "The cluster."),
        Column("scheduler", TEXT, "`kubernetes`, `kueue`, `mcad` or `opencue`."),
        Column("pool", TEXT, "`all`, a Kueue `QUEUE/FLAVOR` or queue, or an OpenCue allocation or `show:NAME`."),
        Column("resource", TEXT, "`cpu`, `memory`, `gpu`, `mig-PROFILE`, `workloads`, `frames` or `limit:NAME`."),
        _number("allocatable", "What there is."),
        _number("requested", "What running work has been given."),
        _number("used", "What it used; a GPU counts by its share of time busy."),
        _number("pending", "What waiting work asks for."),
        _number("headroom", "What is not requested."),
        _number("largest_free", "The most of that on one node."),
        _number("advice_frees", "What following `latest_recommendations` would free; negative if it takes more."),
        Column("is_binding", BOOLEAN, "Whether, of its pool's resources, the largest share is asked for of this one."),
        _text("detail", "Such as the node with the most room."),
    ),
)

VERDICTS = Table(
    "verdicts",
    "A row a benchmark configuration and figure.",
    _BY_DAY,
    (
        *_ADVICE,
        Column("benchmark", TEXT, "The benchmark."),
        Column("params", TEXT, "Its parameters, as in `runs`."),
        _text("hardware", "Its hardware, likewise."),
        Column("origin", TEXT, "Who measured the figure.", choices=get_args(Origin)),
        Column("case_name", TEXT, "As in `results`."),
        Column("metric", TEXT, "Likewise."),
        Column("stat", TEXT, "Likewise."),
        _text("unit", "The base unit."),
        Column("better", TEXT, "The good direction.", choices=get_args(Better)),
        _text("against", "The run, commit or tag chosen as the baseline; null for the history."),
        Column("verdict", TEXT, "What became of it.", choices=get_args(VerdictName)),
        _text("confirmation", "What reruns made of a suspected regression.", *get_args(Confirmation)),
        _number("baseline_value", "The baseline's level."),
        _number("candidate_value", "The candidate's."),
        _number("change_ratio", "The one over the other, less 1: 0.05 is 5% higher."),
        _number("change_low", "The low end of its interval."),
        _number("change_high", "The high end."),
        Column("baseline_runs", TEXT, "JSON list of the baseline's run ids."),
        Column("candidate_runs", TEXT, "JSON list of the candidate's."),
        Column("candidate_at", TIME, "When the first of those started."),
        Column("reason", TEXT, "Why."),
        Column("changes", TEXT, "JSON list of what else differs, such as the commit or the clocks."),
    ),
)

ADVICE_TABLES = (RECOMMENDATIONS, CAPACITY, VERDICTS)
