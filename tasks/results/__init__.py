"""Reading what benchmark tools write: a reader a tool, listed in `read.py`."""
