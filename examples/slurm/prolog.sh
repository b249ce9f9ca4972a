#!/bin/sh
# Adds the job to the file of each of its GPUs on this node, where dcgm-exporter reads it.
# It never fails, since Slurm would drain the node.
folder=/run/dcgm-job-mapping
mkdir -p "$folder"
for gpu in $(echo "$SLURM_JOB_GPUS" | tr , ' '); do
    flock "$folder" sh -c 'grep -qsx "$1" "$2" || echo "$1" >> "$2"' - "$SLURM_JOB_ID" "$folder/$gpu"
done
exit 0
