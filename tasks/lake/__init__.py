"""The lake: spool, publish, query."""
