"""The section on sick GPUs."""

from collections.abc import Collection

from gpulake.schemas.records.finding import Checkup, Severity
from gpulake.tasks.report.health import describe_checkup, health_cells
from gpulake.tasks.report.html.elements import Section
from gpulake.tasks.report.html.tables import Table, Tone, row_of

_TONES: dict[Severity, Tone] = {"critical": "bad", "warning": "warning", "info": ""}


def health_section(checkup: Checkup, clusters: Collection[str]) -> Section | None:
    """It is there even without findings, to say what could not be checked."""
    if not checkup.gpu_count and not checkup.findings:
        return None
    rows = []
    for found, texts in zip(checkup.findings, health_cells(checkup.findings), strict=True):
        texts["cluster"] = found.cluster if len(clusters) > 1 else ""
        rows.append(row_of(texts, {}, "why", {"severity": _TONES[found.severity]}))
    return Section(
        title="Sick GPUs",
        anchor="health",
        clusters=clusters,
        subtitle=describe_checkup(checkup),
        parts=[Table("Findings of the past week", rows, "gpulake health", may_fold=False)],
    )
