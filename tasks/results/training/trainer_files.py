"""What trainers save: Hugging Face's `trainer_state.json`, and Lightning's `metrics.csv`."""

import csv
import io

from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.training.logged import ELAPSED, LOSS, TrainingLog, from_record, number_in, once_each
from gpulake.tasks.results.training.trainer_logs import loop_totals

_SIGNS_OF_A_STEP = {LOSS, ELAPSED}


def is_trainer_state(document: Document) -> bool:
    return document.is_json and '"log_history"' in document.opening and '"global_step"' in document.opening


def read_trainer_state(document: Document) -> TrainingLog:
    """An evaluation is no step. With token counting on, each entry has the loop's time so far."""
    entries = document.report["log_history"]
    of_steps = (entry | {ELAPSED: entry.get("train_runtime")} for entry in entries if "loss" in entry)
    steps = once_each(filter(None, map(from_record, of_steps)))
    return TrainingLog(steps, totals=loop_totals(entries[-1]) if entries else {})


def is_lightning_csv(document: Document) -> bool:
    columns = {name.strip().strip('"') for name in document.opening.partition("\n")[0].split(",")}
    return (
        document.path.suffix == ".csv" and "step" in columns and ("epoch" in columns or document.path.stem == "metrics")
    )


def read_lightning_csv(document: Document) -> TrainingLog:
    """It has a row for each call, and no time of day. `ThroughputMonitor` adds the seconds so far."""
    text, _, unfinished = document.text.rpartition("\n")
    try:
        rows = list(csv.DictReader(io.StringIO(document.text if _is_whole(text, unfinished) else text)))
    except csv.Error as error:
        raise UnreadableError(f"it is no CSV ({error})") from None
    records = ({key.removeprefix("train/") or key: cell for key, cell in row.items() if key and cell} for row in rows)
    steps = once_each(filter(None, (from_record(own | {ELAPSED: number_in(own.get("time"))}) for own in records)))
    return TrainingLog([own for own in steps if own.figures.keys() & _SIGNS_OF_A_STEP] or steps)


def _is_whole(text: str, last_line: str) -> bool:
    return last_line.count(",") == text.partition("\n")[0].count(",")
