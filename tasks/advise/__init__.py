"""Answers from the lake alone: what to request, what there is room for, and what got slower."""
