"""The MIG profiles of each card, from mig.yaml."""

import re
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

import yaml

from gpulake.base.text import MIB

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

    @property
    def shape(self) -> str:
        """The same whatever a driver calls it."""
        return f"{self.compute_slices}/{self.memory_slices}"

    @property
    def nominal_gigabytes(self) -> int:
        """The number in its name."""
        return int(self.name.partition(".")[2].removesuffix("gb"))


@dataclass(frozen=True)
class Card:
    name: str
    models: tuple[str, ...]
    profiles: tuple[MigProfile, ...]
    """From the smallest. The last spans the card."""
    other_names: tuple[str, ...] = ()
    """A second set, which some drivers give to the same profiles."""

    def named_like(self, seen: frozenset[str]) -> "Card":
        """With the names that were seen on it. The others are of the set that has those."""
        plain = sorted(match[0] for name in seen if (match := re.search(r"\d+g\.\d+gb", name)))
        is_of_other_set = bool((set(self.other_names) - {own.name for own in self.profiles}) & set(plain))
        names = {self.profile(name): name for name in (*(self.other_names if is_of_other_set else ()), *plain)}
        return replace(self, profiles=tuple(replace(own, name=names.get(own, own.name)) for own in self.profiles))

    @property
    def full(self) -> MigProfile:
        return self.profiles[-1]

    def profile(self, name: str | None) -> MigProfile | None:
        """None or `whole` is the whole card. Drivers differ in how they round a name's gigabytes."""
        if name in (None, WHOLE):
            return self.full
        match = re.search(r"(\d+)g\.(\d+)gb", name or "")
        if not match:
            return None
        slices, gigabytes = int(match[1]), int(match[2])
        alike = [profile for profile in self.profiles if profile.compute_slices == slices]
        return min(alike, key=lambda profile: abs(profile.nominal_gigabytes - gigabytes), default=None)

    def share(self, profile: MigProfile) -> float:
        """How much of the card it keeps from others."""
        return max(profile.compute_slices / self.full.compute_slices, profile.memory_slices / self.full.memory_slices)

    def most_instances(self, profile: MigProfile) -> int:
        """How many the card holds, when it holds no other profile."""
        return len(profile.starts)

    def bandwidth_share(self, profile: MigProfile) -> float:
        return profile.memory_slices / self.full.memory_slices

    def sm_share(self, profile: MigProfile) -> float:
        """SMs are not sevenths: an H100's 3g has 60 of 132."""
        if profile.sm_count and self.full.sm_count:
            return profile.sm_count / self.full.sm_count
        return profile.compute_slices / self.full.compute_slices


@cache
def cards() -> dict[str, Card]:
    written = yaml.safe_load(files(__package__).joinpath("mig.yaml").read_text("utf-8"))
    by_name = {}
    for name, card in written.items():
        profiles = [
            MigProfile(
                name=label,
                compute_slices=int(label.partition("g")[0]),
                memory_slices=profile["memory_slices"],
                starts=tuple(profile["starts"]),
                usable_bytes=profile["mib"] * MIB if "mib" in profile else None,
                sm_count=profile.get("sms"),
            )
            for label, profile in card["profiles"].items()
        ]
        by_name[name] = Card(name, tuple(card["models"]), tuple(profiles), tuple(card.get("other_names", ())))
    return by_name


def card_of(model: str | None) -> Card | None:
    """By the whole name, so that a GH200 is no H200, and an H200 no H20."""
    return _cards_by_model().get(model_key(model))


@cache
def _cards_by_model() -> dict[str, Card]:
    return {model_key(model): card for card in cards().values() for model in card.models}


def model_key(model: str | None) -> str:
    """Exporters write dashes for spaces, and older drivers leave out the maker."""
    return re.sub(r"[ -]+", " ", (model or "").lower()).removeprefix("nvidia ")


def share_of_gpu(model: str | None, profile_name: str) -> float:
    """Of a card that is not known, by its sevenths."""
    card = card_of(model)
    profile = card.profile(profile_name) if card else None
    if card and profile:
        return card.share(profile)
    slices = re.search(r"(\d+)g\.", profile_name)
    return (int(slices[1]) if slices else 1) / 7
