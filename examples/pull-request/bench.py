"""Times one step of the stand-in kernel, whose timings are synthetic."""

import attention

print(f"step took {attention.timed_step():.3f} ms")
