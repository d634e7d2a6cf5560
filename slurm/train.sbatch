#!/bin/bash
# Train one fold a job, all into one run folder. The arguments are those of `cxrtrain run`:
#
#     sbatch slurm/train.sbatch --dataset evaluation --model res50-pa-vit --out runs/pa-vit
#     sbatch --array=0-9 slurm/train.sbatch --dataset ct --model dssae --folds 10
#
# The array's numbers are the folds. Submit it from a shell in which `cxrtrain` runs. Submitting it again
# goes on from the last checkpoints, and the job that ends last gathers the scores.
#
#SBATCH --job-name=cxrtrain
#SBATCH --array=0-4
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --output=cxrtrain-%A_%a.log
set -euo pipefail

exec cxrtrain run --fold "$SLURM_ARRAY_TASK_ID" "$@"
