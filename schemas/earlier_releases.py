"""All that is done only for what an earlier release has stored. What it wrote can never change, wording included.

A column or a table that a lake lacks needs nothing here: it reads as null, or as empty.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpulake.base.text import compact_json
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.measurements import Device, SummaryRow


def with_later_columns(row: RunRow) -> RunRow:
    """A run without these columns has their facts in its tags and its text."""
    if row.git_branch is None and "branch" in row.tags:
        row = replace(row, git_branch=row.tags["branch"])
    if row.is_oom_killed is None:
        row = replace(row, is_oom_killed="(OOMKilled)" in (row.reason or ""))
    if row.is_throttled is None:
        row = replace(row, is_throttled=any(" was throttled by " in note for note in row.notes))
    return row


def process_memory_peaks(summaries: Iterable[SummaryRow], devices: Iterable[Device]) -> tuple[float, float]:
    """The GPU memory of others' processes, and of its own, for a run that has no figures for those."""
    held = {(device.gpu_uuid, device.gpu_instance) for device in devices}
    others = own = 0.0
    for summary in summaries:
        if summary.signal == "gpu_process_memory_bytes" and (summary.gpu_uuid, summary.gpu_instance) in held:
            if summary.label_map().get("owner") == "other":
                others += summary.max_value or 0
            else:
                own += summary.max_value or 0
    return others, own


def digests_as_it_grew(text: str, record_ends: Sequence[int]) -> dict[int, str]:
    """An import's id was once the digest of its whole file. These are the digests that a file of JSON records had after
    each was added, by where that ends."""
    digests = {}
    hashed = hashlib.sha256(b'["')
    start = len(text) - len(text.lstrip())
    for end in record_ends:
        hashed.update(compact_json(text[start:end])[1:-1].encode(errors="replace"))
        closed = hashed.copy()
        closed.update(b'"]')
        digests[end] = closed.hexdigest()[:16]
        start = end
    return digests
