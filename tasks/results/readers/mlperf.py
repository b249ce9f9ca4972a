"""MLPerf LoadGen's `mlperf_log_summary.txt`. What it calls a sample is a request here."""

import re
from collections.abc import Iterator, Mapping

from gpulake.schemas.records.measurements import Result
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.parsed import Parsed, Reader, number, result, settings, without_unseen_latencies
from gpulake.tasks.results.printed import Section, labelled_values

_HEADING = re.compile(r"MLPerf Results Summary")
_RATES = {
    "samples per second": ("requests_per_second", "req/s"),
    "completed samples per second": ("requests_per_second", "req/s"),
    "qps w/ loadgen overhead": ("requests_per_second", "req/s"),
    "scheduled samples per second": ("scheduled_requests_per_second", "req/s"),
    "tokens per second": ("output_tokens_per_second", "tok/s"),
    "tokens per second (inferred)": ("output_tokens_per_second", "tok/s"),
    "completed tokens per second": ("output_tokens_per_second", "tok/s"),
    "completed tokens per second (inferred)": ("output_tokens_per_second", "tok/s"),
    "tps w/ loadgen overhead": ("output_tokens_per_second", "tok/s"),
}
_LATENCIES = {
    "latency": "request_latency_seconds",
    "first token latency": "time_to_first_token_seconds",
    "time to output token": "time_per_output_token_seconds",
    "time per output token": "time_per_output_token_seconds",
}
_LATENCY = re.compile(rf"(?:(min|max|mean)|([\d.]+)(?:th)? percentile) ({'|'.join(_LATENCIES)}) \(ns\)")


def _read(document: Document) -> list[Parsed]:
    return [_of_summary(section) for section in document.printed.sections(_HEADING)]


def _of_summary(section: Section) -> Parsed:
    said = dict(labelled_values(section.text))
    if "result is" not in said:
        raise UnreadableError("its summary breaks off before it says whether the result is valid")
    failure = None
    if said["result is"] != "VALID":
        unmet = [label for label, answer in said.items() if label.endswith("satisfied") and answer.upper() == "NO"]
        not_satisfied = ", ".join(label.removesuffix(" satisfied") for label in unmet)
        failure = f"LoadGen says that the result is INVALID. Not satisfied: {not_satisfied or 'not said'}."
    scenario = said.get("scenario", "").replace(" ", "")
    params = settings(scenario=scenario, request_rate=number(said.get("target_qps")) if scenario == "Server" else None)
    by_figure = {(figure.metric, figure.stat): figure for figure in _results(said)}  # Its headline is said twice.
    results = without_unseen_latencies(by_figure.values())
    return Parsed(results, at=section.at, params=params, failure=failure, source=repr(results))


def _results(said: Mapping[str, str]) -> Iterator[Result]:
    for label, text in said.items():
        if label in _RATES:
            name, unit = _RATES[label]
            yield result(name, text, unit)
        elif match := _LATENCY.fullmatch(label):
            stat = match[1] or f"p{float(match[2]):g}"
            yield result(_LATENCIES[match[3]], text, "ns", stat)


MLPERF = Reader(_read, lambda document: not document.is_json and bool(_HEADING.search(document.text)))
