# --jobid takes the id that squeue shows for an array's task.
# since: after 22.05
job=$(submit -a 0-1 --wrap 'sleep 600'); await "$job" RUNNING
task=$(squeue -h -j "${job}_0" -o %A)
[ "$(srun --jobid="${job}_0" printenv SLURM_JOB_ID)" = "$task" ]; echo "in the task's job: $?"
scancel "$job"
