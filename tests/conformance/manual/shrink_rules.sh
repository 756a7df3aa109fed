# What a running job may give back, and what becomes of its step.
# since: after 22.05
job=$(as kit_ann sbatch --parsable -N4 -o /dev/null --wrap 'srun sleep 600; sleep 600'); await "$job" RUNNING
eventually prints "$job.0" squeue -h -s "$job.0" -o %i
for change in NumNodes=4 NumNodes=5 NumNodes=2-3 NodeList=n2,n3 NodeList=n1,n2,n4 NodeList=n1,n3 NumNodes=2 \
  NumCPUs=1 Licenses=solver:1 Licenses=solver:3 Licenses= Partition=debug Partition=long; do
  echo "$change"
  show as kit_ann scontrol update JobId="$job" "$change"
  squeue -h -j "$job" -o '%D %N %C'
done
eventually prints idle sinfo -h -p gpu -o %T
squeue -h -s "$job.0" -o %N
scontrol show job "$job" | grep -c ResizeTime=
scancel "$job"
