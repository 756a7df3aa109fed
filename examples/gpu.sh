#!/bin/bash
# A job with a GPU of its own. Submit it several times with `sbatch gpu.sh`: no two jobs get the same card, and
# those that find none free wait their turn. On a machine without a GPU, sbatch refuses it and says why.
#SBATCH --job-name=gpu
#SBATCH --output=gpu-%j.out
#SBATCH --gpus=1
#SBATCH --time=10

# CUDA programs, PyTorch and JAX among them, see only the cards that this variable lists.
echo "Job $SLURM_JOB_ID has GPU $CUDA_VISIBLE_DEVICES of $SLURMD_NODENAME."
if command -v nvidia-smi > /dev/null; then
  nvidia-smi --id="$CUDA_VISIBLE_DEVICES" --query-gpu=name,memory.total --format=csv,noheader
fi
