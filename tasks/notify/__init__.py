"""Telling people of trouble: Prefect events, a webhook and notification blocks."""
