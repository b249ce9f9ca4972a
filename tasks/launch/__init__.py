"""Planning a benchmark's runs, and starting and stopping their processes."""
