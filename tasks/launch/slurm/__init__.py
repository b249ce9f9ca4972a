"""A run as a Slurm job. Nothing here needs Slurm's accounting database."""
