# scontrol sets a step's time limit, or adds to it.
# since: after 22.05
job=$(submit -t10 --wrap 'srun -t5 sleep 600'); await "$job" RUNNING
eventually prints "$job.0" squeue -h -s "$job.0" -o %i
for change in TimeLimit=7 TimeLimit=+1 TimeLimit=-2 TimeLimit=-20 Ti=30 TimeLimit=x Name=x TimeLimit=UNLIMITED; do
  show scontrol update StepId="$job.0" "$change"
  squeue -h -s "$job.0" -o %l
done
show scontrol update StepId="$job" TimeLimit=3; squeue -h -s "$job.0" -o %l
show scontrol update StepId="$job.9" TimeLimit=3
show scontrol update StepId=x TimeLimit=3
show as kit_ann scontrol update StepId="$job.0" TimeLimit=1
scancel "$job"
