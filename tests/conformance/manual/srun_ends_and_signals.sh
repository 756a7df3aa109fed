# How srun and the job's record name the ends of tasks.
# since: after 22.05
show srun sh -c 'kill -VTALRM $$'
show srun sh -c 'kill -35 $$'
SLURM_SRUN_REDUCE_TASK_EXIT_MSG=1 srun -n3 sh -c 'exit 3' 2>&1 | grep -c 'exit code 3'
srun -Q printenv SRUN_DEBUG
job=$(submit --wrap 'kill -USR1 $$'); finish "$job"
fields "$job" JobState Reason
squeue -h -t all -j "$job" -o %r

# A lone srun whose terminal has closed.
srun sh -c 'echo $SLURM_JOB_ID > id; exec sleep 600' 2>/dev/null & srun=$!
eventually test -s id; kill -HUP $srun; wait $srun
accounted "$(<id)"; sacct -X -n -P -j "$(<id)" -o State
