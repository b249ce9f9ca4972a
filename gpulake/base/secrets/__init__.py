"""Keeping secrets out of the lake, the report and the terminal."""
