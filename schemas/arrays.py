"""Text columns for many rows, without a Python object a row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpulake.schemas.columns import TEXT


def text_codes(codes: NDArray[np.integer[Any]], texts: Sequence[str]) -> pa.DictionaryArray:
    """Row `i` holds `texts[codes[i]]`, or null for a negative code. The texts must be distinct."""
    missing = codes < 0
    indices = pa.array(codes.astype(np.int32, copy=False), mask=missing if missing.any() else None)
    return pa.DictionaryArray.from_arrays(indices, pa.array(texts, TEXT), safe=False)


def repeated_text(texts: Sequence[str | None], counts: NDArray[np.int64]) -> pa.DictionaryArray:
    """Each text, or null, as often as its count says."""
    distinct: dict[str, int] = {}
    codes = [-1 if text is None else distinct.setdefault(text, len(distinct)) for text in texts]
    if not distinct:
        return pa.nulls(int(counts.sum()), pa.dictionary(pa.int32(), TEXT))
    return text_codes(np.repeat(np.array(codes, np.int32), counts), list(distinct))
