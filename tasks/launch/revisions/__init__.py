"""Two revisions of a repository side by side, each running its own code."""
