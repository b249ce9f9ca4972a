"""Text columns for many rows, without a Python object a row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpulake.schemas.tables.columns import TEXT


def text_codes(codes: NDArray[np.integer[Any]], texts: Sequence[str]) -> pa.DictionaryArray:
    """Row `i` holds `texts[codes[i]]`, or null for a negative code. The texts must be distinct."""
    indices = pa.array(codes.astype(np.int32, copy=False), mask=codes < 0 if codes.min(initial=0) < 0 else None)
    return pa.DictionaryArray.from_arrays(indices, pa.array(texts, TEXT), safe=False)


def repeated_text(texts: Sequence[str | None], counts: NDArray[np.int64]) -> pa.DictionaryArray:
    """Each text, or null, as often as its count says."""
    distinct = [text for text in dict.fromkeys(texts) if text is not None]
    if not distinct:
        return pa.nulls(int(counts.sum()), pa.dictionary(pa.int32(), TEXT))
    code_of: dict[str | None, int] = {text: code for code, text in enumerate(distinct)}
    code_of[None] = -1
    return text_codes(np.repeat(np.fromiter(map(code_of.__getitem__, texts), np.int32, len(texts)), counts), distinct)
