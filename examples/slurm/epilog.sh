#!/bin/sh
# Takes the job out of every GPU's file. Jobs that share a GPU with it stay.
folder=/run/dcgm-job-mapping
flock "$folder" find "$folder" -type f -exec sed -i "/^$SLURM_JOB_ID\$/d" {} +
exit 0
