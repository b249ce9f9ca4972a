"""The "Serving Benchmark Result" table that vLLM and SGLang print, in the shape of the record that they save."""

import re
from typing import Any

from gpulake.tasks.results.document import UnreadableError
from gpulake.tasks.results.parsed import number
from gpulake.tasks.results.printed import Section, labelled_values

HEADING = re.compile(r"=+ Serving Benchmark Result =+")
_CLOSING = re.compile(r"^\s*={20,}\s*$", re.MULTILINE)
_FIGURES = {
    "successful requests": "completed",
    "failed requests": "failed",
    "benchmark duration (s)": "duration",
    "total input tokens": "total_input_tokens",
    "total generated tokens": "total_output_tokens",
    "request throughput (req/s)": "request_throughput",
    "request goodput (req/s)": "request_goodput",
    "input token throughput (tok/s)": "input_throughput",
    "output token throughput (tok/s)": "output_throughput",
    "total token throughput (tok/s)": "total_token_throughput",
}
_SETTINGS = {
    "maximum request concurrency": "max_concurrency",
    "max request concurrency": "max_concurrency",
    "max reqeuest concurrency": "max_concurrency",  # as SGLang spelt it for a year
    "traffic request rate": "request_rate",
    "request rate configured (rps)": "request_rate",
}
_LATENCY = re.compile(r"(mean|median|std|min|max|p[\d.]+) (ttft|tpot|itl|e2el|e2e latency) \(ms\)")
_ARGUMENT = re.compile(r"\b(\w+)='?([^,')]*)")


def is_whole(section: Section) -> bool:
    return bool(_CLOSING.search(section.text))


def table_of(section: Section) -> str:
    return _CLOSING.split(section.text, maxsplit=1)[0].strip()


def as_record(section: Section) -> dict[str, Any]:
    record = _arguments(section.before)
    for label, text in labelled_values(_CLOSING.split(section.before)[-1]):
        if label in _SETTINGS:
            record[_SETTINGS[label]] = number(text)
    for label, text in labelled_values(table_of(section)):
        value = number(text)
        if label in _SETTINGS:
            record[_SETTINGS[label]] = value
        elif label in _FIGURES:
            record[_FIGURES[label]] = text if value is None else value
        elif latency := _LATENCY.fullmatch(label):
            record[f"{latency[1]}_{latency[2].replace(' ', '_')}_ms"] = text
        elif value is not None:
            record[label] = value
    if "completed" not in record:
        raise UnreadableError("it has the table's heading, but no line of successful requests that can be read")
    return record


def printed_arguments(before: str) -> dict[str, Any]:
    """Both tools print theirs first."""
    printed = re.findall(r"Namespace\((.*)", before)
    return dict(_ARGUMENT.findall(printed[-1])) if printed else {}


def _arguments(before: str) -> dict[str, Any]:
    arguments = printed_arguments(before)
    return arguments | {"model_id": arguments.get("model"), "num_prompts": number(arguments.get("num_prompts"))}
