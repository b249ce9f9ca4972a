"""What things are: the configuration, the tables, the records that cross modules, and telemetry."""
