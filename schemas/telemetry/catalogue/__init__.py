"""The metric catalogue: what each known metric means. The entries are the YAML files here, and the GPU vendors'."""

import math
import re
from bisect import bisect_left
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any, Literal

import numpy as np
import yaml
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from gpulake.schemas.fields import Duration, Model
from gpulake.schemas.gpu import vendor_files, yaml_files
from gpulake.schemas.telemetry.series import Series

Kind = Literal["gauge", "counter", "histogram", "state", "info"]
Scope = Literal["process", "container", "node", "gpu", "gpu_instance", "cluster"]

REFRESH_METRIC = "gpulake_nvml_refresh_seconds"
"""How gpulake's exporter says that its values are fresher than dcgm-exporter's."""

_LABELS_FILE = "labels.yaml"
_UNIT = re.compile(
    r"_((?:bytes|tokens|requests)_per_second|bytes|seconds|ratio|watts|joules|hertz|celsius|cores|tokens"
    r"|requests|count)$"
)


class Metric(Model):
    """What a metric means. An entry overrules the exporter's TYPE line and the name's suffix."""

    signal: str = Field(pattern=r"^[A-Za-z_][\w:.]*$", description="Its common name: `thing_quantity_unit`.")
    kind: Kind = Field("gauge", description="`state` is a code or bit mask; `info` matters for its labels.")
    unit: str | None = Field(None, description="The base unit. By default, the end of the signal's name.")
    scale: float = Field(1, gt=0, description="Multiplies an exposed value into the base unit.")
    scope: Scope | None = Field(
        None, description="What it describes. A `gpu` figure is the whole board's, even on a MIG row."
    )
    lowest: float = Field(-math.inf, description="Exposed values below this are flagged.")
    highest: float = Field(math.inf, description="Exposed values above this are flagged.")
    sentinels: tuple[float, ...] = Field((), description="Exposed values that mean there is no reading.")
    aliases: tuple[str, ...] = Field((), description="Other names of the same metric.")
    per: tuple[str, ...] = Field(
        (), description="Labels that tell parts of one GPU or container apart. Other series of it are copies."
    )
    refresh: Duration | None = Field(None, description="How often its source renews the value.")
    whole_gpu_only: bool = Field(False, description="Its value on a MIG row is false, and is flagged.")
    wraps: bool = Field(False, description="The counter overflows, so a fall is no reset to zero.")
    may_be_percent: bool = Field(
        False, description="A ratio that some sources give in percent, as a series of whole numbers above 1 shows."
    )

    @model_validator(mode="before")
    @classmethod
    def _unit_from_signal(cls, data: Any) -> Any:
        match = _UNIT.search(str(data.get("signal"))) if isinstance(data, dict) else None
        return {"unit": match[1], **data} if match else data

    def may_reject(self, low: float, high: float) -> bool:
        """Whether a series with these extremes can hold an invalid value."""
        next_sentinel = bisect_left(self.sentinels, low)
        has_sentinel = next_sentinel < len(self.sentinels) and self.sentinels[next_sentinel] <= high
        return has_sentinel or low < self.lowest or high > self.highest

    def scale_of(self, values: NDArray[np.float64]) -> float:
        """What turns one series' valid values into the base unit. A series that may be in percent and has only
        0 and 1 is taken as a ratio, so that a GPU which is always busy never looks idle."""
        if not self.may_be_percent:
            return self.scale
        is_percent = (values > 1).any() and (values == np.rint(values)).all()
        return self.scale / 100 if is_percent else self.scale

    @field_validator("sentinels")
    @classmethod
    def _in_order(cls, sentinels: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(sentinels))


class LabelSpellings(Model):
    node: tuple[str, ...]
    hostname: tuple[str, ...]
    gpu_uuid: tuple[str, ...]
    gpu_instance: tuple[str, ...]
    gpu_index: tuple[str, ...]
    model: tuple[str, ...]
    mig_profile: tuple[str, ...]
    driver: tuple[str, ...]
    job: tuple[str, ...]
    only_beside: tuple[tuple[str, str], ...]
    named_by_address: tuple[str, ...]
    workload: tuple[tuple[str, str, str], ...]
    reported_on_behalf: tuple[str, ...]
    exporter_names: tuple[str, ...]
    exporter_containers: tuple[str, ...]


class Catalogue:
    """The built-in entries and the user's, then what a server says about the metrics left over."""

    def __init__(self, extra: Mapping[str, Metric] | None = None, types: Mapping[str, str] | None = None):
        self.known = _built_in() | _by_every_name(extra or {})
        self._types = types or {}
        self._guessed: dict[str, Metric] = {}
        self._by_label: dict[str, list[tuple[str, str]]] = {}
        for key in (key for key in self.known if "{" in key):
            name, label, value = re.split(r'\{|="', key.removesuffix('"}'))
            self._by_label.setdefault(name, []).append((f'"{label}":"{value}"', key))

    def name_of(self, series: Series) -> str:
        """The name of its entry. One such as `gpu_clock{clock_type="memory"}` is for some of a metric's series."""
        return next(
            (key for text, key in self._by_label.get(series.metric, ()) if text in series.labels), series.metric
        )

    def of(self, series: Series) -> Metric:
        return self.describe(self.name_of(series))

    def describe(self, name: str) -> Metric:
        """The entry for a series' name. A histogram's buckets are of kind `histogram`; its sum and count
        are counters."""
        if metric := self.known.get(name) or self._guessed.get(name):
            return metric
        return self._guessed.setdefault(name, self._guess(name))

    def types_used(self) -> dict[str, str]:
        """As much of the server's metadata as it takes to describe the same names again."""
        names = {spelling for name in self._guessed for spelling in (name, name.rpartition("_")[0])}
        return {name: self._types[name] for name in sorted(names) if name in self._types}

    def _guess(self, name: str) -> Metric:
        family, _, suffix = name.rpartition("_")
        declared = self._types.get(name, "unknown")
        of_family = self._types.get(family, "unknown")
        kind: Kind = "gauge"
        if declared == "counter":
            kind = "counter"
        elif declared == "info" or (suffix, of_family) == ("info", "info"):
            kind = "info"
        elif declared == "unknown" and suffix == "bucket" and of_family != "gaugehistogram":
            return Metric.model_construct(signal=family, kind="histogram")
        elif declared == "unknown" and suffix in ("total", "sum", "count") and of_family != "gaugehistogram":
            kind = "counter"  # By convention, where the server keeps no metadata.
        return Metric.model_construct(signal=name, kind=kind)


def _by_every_name(entries: Mapping[str, Metric]) -> dict[str, Metric]:
    known = {}
    for main_name, metric in entries.items():
        for name in (main_name, *metric.aliases):
            if metric.kind != "histogram":
                known[name] = metric
                continue
            counter = {"kind": "counter", "signal": f"{metric.signal}_sum"}
            known[f"{name}_bucket"] = metric
            known[f"{name}_sum"] = metric.model_copy(update=counter)
            count = {"signal": f"{metric.signal}_count", "unit": "count", "scale": 1}
            known[f"{name}_count"] = metric.model_copy(update=counter | count)
    return known


def _read(file: Traversable) -> Any:
    return yaml.load(file.read_text("utf-8"), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@cache
def built_in_entries() -> dict[str, Metric]:
    return {
        name: Metric.model_validate(group["defaults"] | _with_prefix(name, entry, group.get("prefix")))
        for file in yaml_files(__name__, "catalogue")
        if file.name != _LABELS_FILE
        for group in _read(file)
        for name, entry in group["metrics"].items()
    }


def _with_prefix(name: str, entry: dict[str, Any], prefix: str | None) -> dict[str, Any]:
    """Each of its names may come with the prefix too."""
    aliases = entry.get("aliases", [])
    return entry | {"aliases": [*aliases, *(prefix + own for own in (name, *aliases))]} if prefix else entry


@cache
def _built_in() -> dict[str, Metric]:
    known = _by_every_name(built_in_entries())
    with_underscores = {name.replace(":", "_"): metric for name, metric in known.items()}
    return known | with_underscores


def _label_spellings() -> LabelSpellings:
    parts = [_read(file) for file in (*vendor_files(_LABELS_FILE), files(__name__) / _LABELS_FILE)]
    names = LabelSpellings.model_fields
    return LabelSpellings.model_validate(
        {name: [word for part in parts for word in part.get(name, ())] for name in names}
    )


LABELS = _label_spellings()
