"""Live sampling during a run. The child processes import only what their own source needs."""
