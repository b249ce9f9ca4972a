"""Query profiles: named sets of PromQL. The built-in ones are the YAML files here, and the GPU vendors'."""

from functools import cache
from typing import Any, Literal

import yaml
from pydantic import Field, model_validator

from gpulake.schemas.fields import Model, Name, PositiveDuration, Text, duration_field
from gpulake.schemas.gpu import yaml_files


class Query(Model):
    """One query. Plain text stands for its `expr`."""

    expr: Text = Field(description="PromQL. In a run it may use `{{ parameter }}`.")
    mode: Literal["auto", "raw", "range"] = Field(
        "auto",
        description="`auto` fetches a bare selector as the server's raw samples, and all else as a range query.",
    )
    step: PositiveDuration = duration_field("15s", "The spacing of a range query's points.")
    optional: bool = Field(False, description="Whether matching no series is normal.")
    why: str | None = Field(None, description="What it is for; `doctor` says so when it matches nothing.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"expr": data} if isinstance(data, str) else data


class Profile(Model):
    """A set of queries."""

    queries: dict[Name, Query] = Field(min_length=1, description="The queries, by name.")
    about: str | None = Field(None, description="One line for `doctor` and `init`.")
    narrow: Literal["pod", "node", "none"] = Field(
        "pod", description="Whether a `target` narrows its selectors to the target's pods, its nodes, or not."
    )


@cache
def built_in_profiles() -> dict[str, Profile]:
    return {
        path.name.removesuffix(".yaml"): Profile.model_validate(yaml.safe_load(path.read_text("utf-8")))
        for path in yaml_files(__name__, "profiles")
    }
