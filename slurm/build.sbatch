#!/bin/bash
# Build a cache as a job array. The arguments are those of `cxrprep build`:
#
#     sbatch slurm/build.sbatch --source bimcv
#     sbatch --array=0-31 slurm/build.sbatch --source sbu --cache /scratch/cxr-cache
#
# Submit it from a shell in which `cxrprep` runs. Submitting it again, with any range, does what is missing.
#
#SBATCH --job-name=cxrprep
#SBATCH --array=0-7
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=2G
#SBATCH --time=02:00:00
#SBATCH --signal=B:TERM@60
#SBATCH --output=cxrprep-%A_%a.log
set -euo pipefail

part=$(((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN) / SLURM_ARRAY_TASK_STEP))
exec cxrprep build --part "$part/$SLURM_ARRAY_TASK_COUNT" --workers "$SLURM_CPUS_PER_TASK" "$@"
