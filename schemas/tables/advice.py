"""The tables of advice. Each piece of advice is one object, and its own commit."""

import pyarrow as pa

from gpulake.schemas.records.capacity import Room
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.records.verdict import Verdict
from gpulake.schemas.tables.columns import TEXT, TIME, Column, Table
from gpulake.schemas.tables.record_table import RecordTable

_BY_DAY = (Column("dt", pa.date32(), "The UTC date of `as_of`."),)
_ADVICE = (
    Column("advice_id", TEXT, "Its time, and a hash of what was asked."),
    Column("as_of", TIME, "Nothing later was looked at."),
)

RECOMMENDATIONS = RecordTable(
    Recommendation,
    "recommendations",
    "One row per container or benchmark setting, term and resource. Amounts are cores, bytes, or shares of a GPU.",
    _BY_DAY,
    _ADVICE,
)
CAPACITY = RecordTable(
    Room,
    "capacity",
    "One row per scheduler, pool and resource, in cores, bytes or counts. Two schedulers can have the same machines.",
    _BY_DAY,
    _ADVICE,
)
VERDICTS = RecordTable(Verdict, "verdicts", "One row per benchmark setting and figure.", _BY_DAY, _ADVICE)

ADVICE_TABLES: tuple[Table, ...] = (RECOMMENDATIONS, CAPACITY, VERDICTS)
