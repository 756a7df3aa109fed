#!/bin/bash
# Data-parallel training with PyTorch on two nodes: `sbatch pytorch.sh` on CPUs, or with a task for each GPU,
# `sbatch --ntasks-per-node=8 --gpus-per-node=8 pytorch.sh`. srun starts every worker, so there is no torchrun.
#SBATCH --job-name=pytorch
#SBATCH --output=pytorch-%j.out
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --mem-per-cpu=1G
#SBATCH --time=10

# The workers meet on this node, which has rank 0, at a port that other jobs here are unlikely to have.
export MASTER_ADDR=${MASTER_ADDR:-$(hostname)} MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))

# srun gives its input to every task. With -K, one worker's failure ends the others.
srun -K python3 - << 'END'
import os

import torch
import torch.distributed as dist

rank, size, local = (int(os.environ[f"SLURM_{name}"]) for name in ("PROCID", "NTASKS", "LOCALID"))
has_gpu = torch.cuda.is_available()
device = torch.device("cuda", local) if has_gpu else torch.device("cpu")
if has_gpu:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if has_gpu else "gloo", rank=rank, world_size=size)

# Each worker has its own points on the line y = 3x + 1.
torch.manual_seed(rank)
x = torch.randn(256, 1, device=device)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(100):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), 3 * x + 1).backward()
    optimizer.step()

if rank == 0:
    print(f"{size} workers learnt y = {model.module.weight.item():.2f}x + {model.module.bias.item():.2f}")
dist.destroy_process_group()
END
