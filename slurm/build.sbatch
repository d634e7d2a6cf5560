#!/bin/bash
# Build a cache as a job array. The arguments are those of `cxrprep build`:
#
#     sbatch slurm/build.sbatch --source bimcv
#     sbatch --array=0-31 slurm/build.sbatch --source sbu --cache /scratch/cxr-cache
#
# Submit it from a shell in which `cxrprep` runs. Submitting it again, with any --array, does what is missing.
#
#SBATCH --job-name=cxrprep
#SBATCH --array=0-7
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=2G
#SBATCH --time=02:00:00
#SBATCH --signal=B:TERM@60
#SBATCH --output=cxrprep-%A_%a.log
set -euo pipefail

count=$SLURM_ARRAY_TASK_COUNT step=${SLURM_ARRAY_TASK_STEP:-1}
offset=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN)) span=$((SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN))

# A job's share is its place in the array. Of a list such as 1,4,6,9 Slurm tells only the ends and the length, so
# each job between the ends goes round all the shares between them, and skips what the others have finished.
if ((offset == span)); then
    shares=$((count - 1))
elif ((offset == 0 || (span == (count - 1) * step && offset % step == 0))); then
    shares=$((offset / step))
else
    shares=$(for ((turn = 0; turn < count - 2; turn++)); do echo $(((offset + turn) % (count - 2) + 1)); done)
fi

trap 'kill -TERM $!; wait $!; exit' TERM
status=0
for share in $shares; do
    cxrprep build --part "$share/$count" --workers "$SLURM_CPUS_PER_TASK" "$@" &
    wait $! || status=$?
done
exit "$status"
