"""TensorBoard's event files: records of a length, a protobuf message, and their checksums, which are not checked."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import proto
from google.protobuf.message import DecodeError

from gpulake.base.times import SECOND, is_plausible
from gpulake.schemas.records.training import STEP_SECONDS
from gpulake.tasks.results.document import UnreadableError
from gpulake.tasks.results.training.logged import LOSS, Logged, TrainingLog, common_figures, common_name

LARGEST_BYTES = 1 << 30

_HEAD = struct.Struct("<QI")
_CHECKSUM_BYTES = 4
_LARGEST_SCALARS = 1 << 16  # A larger record has an image, a graph or the like.
_TENSOR_FORMATS = {1: "<f", 2: "<d"}


# The messages of event.proto, summary.proto and tensor.proto, as far as they are needed.
class _Tensor(proto.Message):
    dtype = proto.Field(proto.INT32, number=1)
    tensor_content = proto.Field(proto.BYTES, number=4)
    float_val = proto.RepeatedField(proto.FLOAT, number=5)
    double_val = proto.RepeatedField(proto.DOUBLE, number=6)


class _Value(proto.Message):
    tag = proto.Field(proto.STRING, number=1)
    simple_value = proto.Field(proto.FLOAT, number=2, optional=True)
    tensor = proto.Field(_Tensor, number=8)


class _Summary(proto.Message):
    value = proto.RepeatedField(_Value, number=1)


class _Event(proto.Message):
    wall_time = proto.Field(proto.DOUBLE, number=1)
    step = proto.Field(proto.INT64, number=2)
    summary = proto.Field(_Summary, number=5)


class _Scalar(NamedTuple):
    at: float
    step: int
    tag: str
    value: float


class _CutShortError(Exception):
    pass


def read_event_files(paths: Sequence[Path]) -> TrainingLog:
    """A run's files are read together. Its steps are those of one tag, since others count epochs or samples."""
    scalars: list[_Scalar] = []
    shortfall = None
    for path in paths:
        if path.stat().st_size > LARGEST_BYTES:
            raise UnreadableError(f"{path.name} is larger than {LARGEST_BYTES >> 30} GiB")
        try:
            scalars.extend(_scalars_in(path))
        except (_CutShortError, DecodeError):
            shortfall = f"{path.name} is cut short or damaged, so only its first steps were read."
    if shortfall and not scalars:
        raise UnreadableError("it is cut short or damaged before its first step")

    counts = Counter(scalar.tag for scalar in scalars)
    leader = max(counts, key=lambda tag: (common_name(tag) in (LOSS, STEP_SECONDS), counts[tag]), default=None)
    times: dict[int, float] = {}
    figures: dict[int, list[tuple[str, float]]] = defaultdict(list)
    for scalar in sorted(scalars):
        figures[scalar.step].append((scalar.tag, scalar.value))
        if scalar.tag == leader:
            times.setdefault(scalar.step, scalar.at)
    return TrainingLog(
        [Logged(step, common_figures(figures[step]), at) for step, at in times.items()], shortfall=shortfall
    )


def _scalars_in(path: Path) -> Iterator[_Scalar]:
    parse = _Event.pb().FromString  # The wrapper around a message takes ten times as long.
    for record in _records_in(path):
        event = parse(record)
        at = event.wall_time * SECOND
        if not (abs(at) < float("inf") and is_plausible(int(at))):
            raise _CutShortError
        for value in event.summary.value:
            tensor, form = value.tensor, _TENSOR_FORMATS.get(value.tensor.dtype)
            numbers = (
                [value.simple_value] if value.HasField("simple_value") else [*tensor.float_val, *tensor.double_val]
            )
            if form and len(tensor.tensor_content) == struct.calcsize(form):
                numbers = list(struct.unpack(form, tensor.tensor_content))
            # Megatron logs each figure again, with samples in the place of steps.
            if len(numbers) == 1 and " vs " not in value.tag:
                yield _Scalar(at, event.step, value.tag, numbers[0])


def _records_in(path: Path) -> Iterator[bytes]:
    size = path.stat().st_size
    with path.open("rb") as file:
        while head := file.read(_HEAD.size):
            length = _HEAD.unpack(head)[0] if len(head) == _HEAD.size else size
            end = file.tell() + length + _CHECKSUM_BYTES
            if end > size or not length:
                raise _CutShortError
            if length <= _LARGEST_SCALARS:
                yield file.read(length)
            file.seek(end)
