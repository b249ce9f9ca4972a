"""The sections on a fleet: its use, its sick GPUs, its capacity and its sizing."""
