"""The power and the clock that each card is built for, from ratings.yaml."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import yaml

from gpulake.schemas.gpu.nvidia.mig import model_key


class Rating(NamedTuple):
    watts: float
    hertz: float


@cache
def ratings() -> dict[str, Rating]:
    """By `model_key`."""
    cards = yaml.safe_load(files(__package__).joinpath("ratings.yaml").read_text("utf-8"))
    return {
        model_key(model): Rating(card["watts"], card["megahertz"] * 1e6) for card in cards for model in card["models"]
    }


def rating_of(model: str | None) -> Rating | None:
    return ratings().get(model_key(model))
