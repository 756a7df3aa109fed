# Each contradiction among the GPU options has its own line, in sbatch, salloc and srun.
# since: after 22.05
try() { echo "$*:"; sbatch --quiet --hold "$@" --wrap true 2>&1 | unhinted; }
try --gpus-per-node=1 --gres=gpu:1
try --gpus-per-node=3 --gpus-per-task=2 -n1
try --gpus-per-node=1 --gpus-per-task=2 -n1
try --gpus-per-node=3 --gpus-per-socket=2 --sockets-per-node=1
try --gpus-per-socket=1 --gpus-per-task=2 --sockets-per-node=2 -n1
try --gpus-per-socket=2 --gpus-per-task=1 --sockets-per-node=1 --ntasks-per-socket=1 -n2
try --gpus=3 --gpus-per-node=2
try --gpus=3 --gpus-per-task=2
try --gpus=2 --gpus-per-task=1 -n1
try --gpus=1 -w 'n[3-4]'
try --gpus=2 --gpus-per-node=a100:2
try --gpus-per-task=1
try --gpus-per-task=1 -N1
try --ntasks-per-gpu=2
try --ntasks-per-gpu=2 -n3
try --cpus-per-gpu=2
try --mem-per-gpu=1G
try --tres-per-task=cpu=2 -c2
try --tres-per-task=gres/gpu=1 --gpus-per-task=1 -n1
try --gpus=1 --gpu-bind=map_gpu:0,1z
try --gpus=1 --gpu-bind=mask_gpu:0x1,g
try --gpus=1 --gpu-freq=memory=fast
try --gpus=1 --gres-flags=enforce-binding,disable-binding
for command in salloc srun; do
  show "$command" --gpus-per-node=2 --gpus=1 true
  show "$command" --gpus-per-node=1 --gres=gpu:1 true
done
