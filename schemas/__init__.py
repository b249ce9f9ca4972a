"""What things are: tables, series, configuration, errors, the metric catalogue and query profiles."""
