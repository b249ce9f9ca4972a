"""A stand-in for a server and `vllm bench serve`. Its figures are synthetic: they follow from a model of batching.

python3 simulate.py MAX_NUM_SEQS CONCURRENCY RESULT_FILE
"""

import json
import sys
from pathlib import Path

REQUESTS, OUTPUT_TOKENS = 1000, 128

slots, concurrency = int(sys.argv[1]), int(sys.argv[2])
batch = min(slots, concurrency)
step_ms = 9 + 0.2 * batch
prefill_ms = 45 + 3 * batch
decoding_ms = step_ms * OUTPUT_TOKENS
queueing_ms = (concurrency - batch) / batch * decoding_ms
first_token_ms = prefill_ms + queueing_ms
requests_per_second = batch / (prefill_ms + decoding_ms) * 1000

result = {
    "model_id": "synthetic",
    "max_concurrency": concurrency,
    "duration": REQUESTS / requests_per_second,
    "completed": REQUESTS,
    "failed": 0,
    "total_output_tokens": REQUESTS * OUTPUT_TOKENS,
    "request_throughput": requests_per_second,
    "output_throughput": requests_per_second * OUTPUT_TOKENS,
    "mean_ttft_ms": 0.7 * first_token_ms,
    "p99_ttft_ms": first_token_ms,
    "mean_tpot_ms": step_ms,
    "p99_e2el_ms": first_token_ms + decoding_ms,
}
Path(sys.argv[3]).write_text(json.dumps(result))
