"""Which code a run measures, or a comparison is asked about."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Checkout:
    """Each part is None where git and CI do not say."""

    commit: str | None = None
    branch: str | None = None
    pull_request: str | None = None
