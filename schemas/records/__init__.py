"""The frozen records that cross modules. Those that are a table's rows declare its columns."""
