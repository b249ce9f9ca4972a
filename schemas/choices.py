"""The names that configuration and flags choose from. The command line imports this, so it imports nothing."""

from typing import Literal

Term = Literal["1d", "7d", "15d"]
PolicyName = Literal["balanced", "cost", "performance", "kruize", "kruize-performance"]
EngineName = Literal["duckdb", "spark", "trino", "athena", "clickhouse"]

ReaderName = Literal[
    "aiperf",
    "genai-perf",
    "vllm",
    "sglang",
    "guidellm",
    "inference-perf",
    "trtllm-bench",
    "llama-bench",
    "mlperf",
    "hyperfine",
    "pytest-benchmark",
    "google-benchmark",
    "nccl-tests",
    "nvbandwidth",
    "json",
    "regex",
]

CUSTOM_READERS = ("json", "regex")
