# With --wait-for-children, what a task leaves behind may finish, unless -K ends the step. Slurm needs cgroup v2 for it.
orphan='(while kill -0 $$ 2>/dev/null; do sleep 0.1; done; echo after its parent) &'
show srun --wait-for-children sh -c "$orphan"
show srun -Q -K --wait-for-children sh -c 'sleep 600 & exit 3'
