"""`gpulake exporter`: /metrics, from snapshots that are refreshed on a ticker."""
