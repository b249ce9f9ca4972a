"""Figures from samples."""
