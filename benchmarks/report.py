"""What every benchmark prints."""

import math
import os
import platform

from gpulake.tasks.launch.gpus import cpu_model


def machine() -> str:
    return f"{os.cpu_count()} cores of {cpu_model()}, Python {platform.python_version()}"


def verdict(what: str, value: float, at_least: float = -math.inf, at_most: float = math.inf) -> bool:
    is_met = at_least <= value <= at_most
    target = f"at most {at_most}" if at_most < math.inf else f"at least {at_least}"
    print(f"{'met   ' if is_met else 'MISSED'} {value:.2f} {what} (target: {target})")
    return is_met
