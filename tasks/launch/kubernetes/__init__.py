"""Running a benchmark as a Kubernetes Job. Objects are plain JSON, so that no field of a manifest is lost."""
