"""vLLM reserves most of its GPU whatever its load. It needs what is not KV cache, and the cache that it uses."""

import math
import re
from collections.abc import Mapping

import numpy as np

from gpulake.base.text import MIB
from gpulake.tasks.advise.sizing.history import Cache, GpuUse, Observation, Rows, highest

# Layers, key-value heads and their width. vLLM's metrics count the cache in tokens, and do not say a token's size.
_SHAPES = {
    r"llama-?3(\.[13])?-8b|mistral-7b": (32, 8, 128),
    r"llama-?3(\.[13])?-70b|qwen2(\.5)?-72b": (80, 8, 128),
    r"llama-?3\.2-1b": (16, 8, 64),
    r"llama-?3\.2-3b|qwen3-(0\.6|1\.7)b": (28, 8, 128),
    r"qwen2(\.5)?-0\.5b": (24, 2, 64),
    r"qwen2(\.5)?-1\.5b": (28, 2, 128),
    r"qwen2\.5-3b": (36, 2, 128),
    r"qwen2(\.5)?-7b": (28, 4, 128),
    r"qwen2\.5-14b": (48, 8, 128),
    r"qwen2\.5-32b|qwen3-32b": (64, 8, 128),
    r"qwen3-[48]b": (36, 8, 128),
    r"qwen3-14b": (40, 8, 128),
}
# By cache_dtype: the bytes of one number, and the bytes of scale that go with each head's key and each head's value.
# nvfp4 has a byte of scale for every 16 numbers.
_CACHE_TYPES = {
    "float32": (4, 0),
    "float16": (2, 0),
    "bfloat16": (2, 0),
    "fp8": (1, 0),
    "fp8_e4m3": (1, 0),
    "fp8_e5m2": (1, 0),
    "fp8_inc": (1, 0),
    "int8": (1, 0),
    "fp8_per_token_head": (1, 4),
    "int8_per_token_head": (1, 4),
    "int4_per_token_head": (1 / 2, 4),
    "nvfp4": (1 / 2 + 1 / 16, 0),
}
_USUAL_SHARE = 0.9


def describe_cache(settings: Mapping[str, str], model: str | None, bytes_per_token: Mapping[str, int]) -> Cache:
    """`settings` are the labels of vllm:cache_config_info."""
    blocks, block_size, stated = (
        settings.get(key, "") for key in ("num_gpu_blocks", "block_size", "kv_cache_memory_bytes")
    )
    tokens = int(blocks) * int(block_size) if blocks.isdecimal() and block_size.isdecimal() else None
    if stated.isdecimal():
        return Cache(int(stated), "stated by the server", tokens, model, is_stated=True)
    if tokens and model and model in bytes_per_token:
        return Cache(tokens * bytes_per_token[model], "from advise.kv_bytes_per_token", tokens, model)
    token_bytes = _token_bytes(settings, model or "")
    if tokens and token_bytes:
        return Cache(tokens * token_bytes, "from the model's shape", tokens, model)
    return Cache(tokens=tokens, model=model)


def _token_bytes(settings: Mapping[str, str], model: str) -> float | None:
    """None where the model or the cache's type is unknown, or where some layers are kept in another type."""
    name = model.rpartition("/")[2].lower()
    shape = next((shape for pattern, shape in _SHAPES.items() if re.search(rf"({pattern})\b", name)), None)
    cache_type = settings.get("cache_dtype", "auto")
    if cache_type == "auto":
        # A quantized checkpoint may bring a narrow cache. To take the cache as too small is the safe mistake.
        cache_type = "fp8" if re.search("fp[48]|kv", name) else "float16"
    has_other_layers = settings.get("kv_cache_dtype_skip_layers", "[]") not in ("[]", "None")
    if not shape or cache_type not in _CACHE_TYPES or has_other_layers:
        return None
    layers, heads, width = shape
    number_bytes, scale_bytes = _CACHE_TYPES[cache_type]
    return 2 * layers * heads * (width * number_bytes + scale_bytes)


def why_not_sizable(use: GpuUse, rows: Rows) -> str | None:
    cache, peak = use.cache, rows.peak("memory_max")
    assert cache
    if not rows.count("cache_used") or not (cache.tokens or cache.size_bytes):
        return "vLLM reserves memory whatever its load, and its cache metrics are missing. Collect the `vllm` profile."
    if not cache.size_bytes:
        return f'The bytes in a token of vLLM\'s cache are unknown. Set advise.kv_bytes_per_token for "{cache.model}".'
    if not peak or cache.size_bytes >= peak.value:
        return f"vLLM's cache, {cache.size_from}, is larger than the memory in use. Set advise.kv_bytes_per_token."
    return None


def needed_memory(use: GpuUse, rows: Rows) -> Observation:
    """At the cache's fullest. Call it only for a server that is sizable."""
    reserved, fullest = rows.peak("memory_max"), highest(rows["end"], np.minimum(rows["cache_used"], 1))
    assert use.cache and use.cache.size_bytes and reserved and fullest
    return Observation(reserved.value - (1 - fullest.value) * use.cache.size_bytes, fullest.at)


def memory_setting(use: GpuUse, rows: Rows, need: float, usable: float) -> str:
    """What makes the server take its new device, and no more. Its longest request must fit the cache."""
    cache, reserved = use.cache, rows.peak("memory_max")
    assert cache and cache.size_bytes and reserved
    share = min(max(math.ceil(100 * need / usable) / 100, _USUAL_SHARE), 0.98)
    room = (share * usable - (reserved.value - cache.size_bytes)) // MIB * MIB
    setting = f"--kv-cache-memory-bytes={room:.0f}" if cache.is_stated else f"--gpu-memory-utilization={share:g}"
    if cache.tokens:
        setting += f", with --max-model-len at most {room * cache.tokens // cache.size_bytes:.0f}"
    return setting
