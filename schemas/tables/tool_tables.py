"""The tables that a tool's own results fill, beside its figures. A reader returns their records as `tool_rows`."""

from dataclasses import dataclass
from typing import Annotated, Any

from gpulake.schemas.records.declaring import Doc, Instant
from gpulake.schemas.tables.record_table import RecordTable
from gpulake.schemas.tables.runs import BY_RUN, RUN_ID


@dataclass(frozen=True, kw_only=True, slots=True)
class RequestRow:
    request_index: Annotated[int, Doc("Its place in the tool's file, from 0.")]
    started_at: Annotated[Instant | None, Doc("When it was sent. SGLang does not say.")] = None
    time_to_first_token_seconds: Annotated[float | None, Doc("Null if no token came.")] = None
    latency_seconds: Annotated[float | None, Doc("Until its last token.")] = None
    input_tokens: Annotated[int | None, Doc("As the tool counts them.")] = None
    output_tokens: Annotated[int | None, Doc("Likewise.")] = None
    error: Annotated[str | None, Doc("Why it failed. Null if it did not.")] = None
    is_warmup: Annotated[bool, Doc("Whether the tool left it out of its figures.")] = False


REQUESTS = RecordTable(
    RequestRow, "requests", "One row per request, for a run whose tool recorded each one.", BY_RUN, RUN_ID
)

TOOL_TABLES: tuple[RecordTable[Any], ...] = (REQUESTS,)
