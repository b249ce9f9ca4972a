"""The power and the clock that each card is built for, from each vendor's ratings.yaml."""

from functools import cache
from typing import Literal, NamedTuple

import yaml

from gpulake.schemas.gpu import vendor_files
from gpulake.schemas.gpu.nvidia.mig import model_key


class Rating(NamedTuple):
    watts: float
    hertz: float


@cache
def ratings(told_by: Literal["models", "words"] = "models") -> dict[str, Rating]:
    """By the `model_key` of a whole name, or of a word of it."""
    cards = (card for file in vendor_files("ratings.yaml") for card in yaml.safe_load(file.read_text("utf-8")))
    return {
        model_key(name): Rating(card["watts"], card["megahertz"] * 1e6)
        for card in cards
        for name in card.get(told_by, ())
    }


def rating_of(model: str | None) -> Rating | None:
    by_word = filter(None, map(ratings("words").get, model_key(model).split()))
    return ratings().get(model_key(model)) or next(by_word, None)
