"""Verdicts on what got slower."""
