"""Plumbing with no domain in it: errors, times, text, HTTP sessions, secrets and logging."""
