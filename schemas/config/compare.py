"""The configuration's keys for regression verdicts."""

import hashlib
import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gpulake.schemas.fields import Model, Name, Text, Time
from gpulake.schemas.records.verdict import Figure


def _share(written: Any) -> float:
    """A bare 25 is refused, since it would allow a figure to get 26 times as slow."""
    if match := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(%?)", str(written)):
        number, is_percentage = float(match[1]), match[2]
        if is_percentage and number:
            return number / 100
        if 0 < number <= 1:
            return number
    raise ValueError("Expected a percentage above zero, such as 25%.")


def _commit(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{7,64}", text):
        raise ValueError("Expected a commit's hash, or its first seven digits or more. A branch would move on.")
    return text.lower()


def _entries(written: Any) -> Any:
    """A time alone accepts every figure from then on. One entry needs no list around it."""
    if isinstance(written, list):
        return written
    return [written if isinstance(written, dict) else {"since": written}]


Share = Annotated[float, BeforeValidator(_share)]


class Acceptance(Model):
    """An intended slowdown. Without `commit` or `since`, it is that of the change that adds this entry."""

    figure: Text = Field("*", description="The figure, or a pattern such as `* p99`.")
    up_to: Share | None = Field(
        None, description="How much worse it may get, such as `25%`. By default, any amount, and it may go missing."
    )
    commit: Annotated[str, AfterValidator(_commit)] | None = Field(None, description="The commit that made it worse.")
    since: Time | None = Field(None, description="Or else the time from which it is worse.")
    reason: Text | None = Field(None, description="Why it is worth it. The verdict repeats this.")

    @model_validator(mode="after")
    def _starts_one_way(self) -> Self:
        if self.commit and self.since:
            raise ValueError("`commit` and `since` both say where it starts. Keep one.")
        if not self.model_fields_set - {"reason"}:
            raise ValueError("Say what is accepted, such as {figure: step_seconds, up_to: 25%}.")
        return self

    @property
    def digest(self) -> str:
        """Runs store it, which shows when the entry came into force. So its recipe can never change."""
        return hashlib.sha256(repr((self.figure, self.up_to, self.commit, self.reason)).encode()).hexdigest()[:12]


class Compare(Model):
    """Regression verdicts."""

    branch: Text | None = Field(
        None, description="The git branch of the baseline. By default `main` or `master`, else the one that runs most."
    )
    least_effect: float = Field(0.02, gt=0, lt=1, description="The smallest change that counts, as a ratio.")
    thresholds: dict[Text, Share] = Field(
        {}, description="In its place for some figures, such as `'* p99': 10%` or `serving/cpu_seconds: 20%`."
    )
    history: int = Field(20, ge=5, le=1000, description="The most batches in a baseline.")
    reruns: int = Field(2, ge=0, le=10, description="Confirming runs for each suspected configuration.")
    ignore: list[Text] = Field([], description="Metrics not to judge, such as `cpu_seconds` or `* p99`.")
    accept: dict[Name, Annotated[list[Acceptance], BeforeValidator(_entries)]] = Field(
        {}, description="By benchmark, its intended slowdowns. A time alone stands for `[{since: TIME}]`."
    )

    def threshold_of(self, benchmark: str, figure: Figure) -> float:
        """The first pattern that matches counts."""
        for pattern, threshold in self.thresholds.items():
            owner, _, rest = pattern.partition("/")
            if figure.matches(pattern) or (fnmatchcase(benchmark, owner) and figure.matches(rest)):
                return threshold
        return self.least_effect
