"""Reading Prometheus: connect, plan, decode."""
