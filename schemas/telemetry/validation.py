"""The rules that every sample passes through. A sample that fails one is flagged, never dropped."""

from dataclasses import replace

import numpy as np

from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.series import FLAGS, Block

_CODE = {name: code for code, name in enumerate(FLAGS, start=1)}


def validate(block: Block, catalogue: Catalogue) -> Block:
    """The block with its flags set, and exact repeats of a sample collapsed."""
    if not len(block):
        return block
    flags = np.zeros(len(block), np.int8)
    starts = block.offsets[:-1]
    lows = np.fmin.reduceat(block.values, starts).tolist()
    highs = np.fmax.reduceat(block.values, starts).tolist()
    for index, (series, low, high) in enumerate(zip(block.series, lows, highs, strict=True)):
        metric = catalogue.known.get(series.metric)
        if metric is None:
            continue
        false_on_mig = metric.whole_gpu_only and series.entity.gpu_instance is not None
        if not (false_on_mig or metric.may_reject(low, high)):
            continue
        rows = slice(starts[index], block.offsets[index + 1])
        values, marks = block.values[rows], flags[rows]
        marks[(values < metric.lowest) | (values > metric.highest)] = _CODE["out_of_range"]
        marks[(values[:, None] == metric.sentinels).any(axis=1)] = _CODE["sentinel"]
        if false_on_mig:
            marks[:] = _CODE["not_for_mig"]

    odd = np.flatnonzero(~np.isfinite(block.values))
    flags[odd] = _CODE["not_finite"]
    if block.texts is not None:
        flags[[row for row in odd if not _is_number(block.texts[row])]] = _CODE["not_a_number"]

    repeats = np.flatnonzero((block.ts[1:] == block.ts[:-1]) & block.continues()) + 1
    flags[repeats] = _CODE["duplicate"]
    keep = np.ones(len(block), bool)
    bits = block.values.view(np.int64)  # so that NaN equals NaN
    keep[repeats[bits[repeats] == bits[repeats - 1]]] = False
    return replace(block, flags=flags if flags.any() else None).where(keep)


def _is_number(text: str | None) -> bool:
    return text is None or text.lower().lstrip("+-") in ("nan", "inf", "infinity")
