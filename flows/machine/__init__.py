"""What runs on the same machine as a benchmark's command: gpulake's own machine, or a node of a Slurm job."""
