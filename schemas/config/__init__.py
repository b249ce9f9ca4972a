"""The file gpulake.yaml: its keys, the checks across them, and reading it."""
