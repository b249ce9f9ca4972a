"""The MIG profiles of each card, from mig.yaml."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import yaml

from gpulake.base.quantities import MIB

WHOLE, IDLE = "whole", "idle"
"""What stands in place of a profile's name."""


@dataclass(frozen=True)
class MigProfile:
    name: str
    compute_slices: int
    memory_slices: int
    starts: tuple[int, ...]
    usable_bytes: int | None
    sm_count: int | None


@dataclass(frozen=True)
class Card:
    name: str
    models: tuple[str, ...]
    profiles: tuple[MigProfile, ...]
    """From the smallest. The last spans the card."""

    @property
    def full(self) -> MigProfile:
        return self.profiles[-1]

    def profile(self, name: str | None) -> MigProfile | None:
        """None or `whole` is the whole card. Drivers differ in how they round a name's gigabytes."""
        if name in (None, WHOLE):
            return self.full
        if not (match := re.search(r"(\d+)g\.(\d+)gb", name or "")):
            return None
        alike = [one for one in self.profiles if one.compute_slices == int(match[1])]
        return min(alike, key=lambda one: abs(int(one.name.partition(".")[2][:-2]) - int(match[2])), default=None)

    def share(self, profile: MigProfile) -> float:
        """How much of the card it keeps from others."""
        return max(profile.compute_slices / self.full.compute_slices, profile.memory_slices / self.full.memory_slices)

    def sm_share(self, profile: MigProfile) -> float:
        """SMs are not sevenths: an H100's 3g has 60 of 132."""
        if profile.sm_count and self.full.sm_count:
            return profile.sm_count / self.full.sm_count
        return profile.compute_slices / self.full.compute_slices


@cache
def cards() -> dict[str, Card]:
    return {
        name: Card(
            name,
            tuple(card["models"]),
            tuple(
                MigProfile(
                    label,
                    int(label.partition("g")[0]),
                    one["memory_slices"],
                    tuple(one["starts"]),
                    one.get("mib") and one["mib"] * MIB,
                    one.get("sms"),
                )
                for label, one in card["profiles"].items()
            ),
        )
        for name, card in yaml.safe_load(files(__package__).joinpath("mig.yaml").read_text("utf-8")).items()
    }


def card_of(model: str | None) -> Card | None:
    """By the whole name, so that a GH200 is no H200."""
    return next((card for card in cards().values() if model_key(model) in map(model_key, card.models)), None)


def model_key(model: str | None) -> str:
    """Exporters write dashes for spaces, and older drivers leave out the maker."""
    return re.sub(r"[ -]+", " ", (model or "").lower()).removeprefix("nvidia ")
