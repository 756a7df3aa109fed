# Under AllowSpecResourcesUsage a job chooses how many cores it leaves to the system.
# profile: threads
# set: AllowSpecResourcesUsage=yes
# isolated
# since: after 22.05
# one host: it edits the slurm.conf that the daemons read
sed -i -e '/^NodeName=n2 /s/$/ CoreSpecCount=2/' -e '/^NodeName=n3 /s/$/ CpuSpecList=0,2/' "$SLURM_CONF"
scontrol reconfigure
is_specialized() { scontrol show node "$1" | grep -q CPUSpecList; }
eventually is_specialized n2
cat > report <<'END'
#!/bin/sh
echo "$SLURM_JOB_CPUS_PER_NODE $SLURM_TASKS_PER_NODE $SLURM_JOB_EXCLUSIVE"
scontrol -d show job "$SLURM_JOB_ID" | grep -oE '(NumCPUs|CoreSpec|CPU_IDs| Mem)=\S*' | xargs
srun printenv SLURM_CPUS_ON_NODE | xargs
END
for options in '-w n1 -S1' '-w n1 -S3 -s' '-w n2 -S1' '-w n2 -S3' '-w n2 -S0 -n8' '-w n3 -S1' '-w n3 -S3' \
  '-w n1,n2 -S1 -n8'; do
  echo "== $options"
  job=$(submit -o out $options report); finish "$job"; accounted "$job"
  cat out
  sacct -nP -j "$job" -o AllocCPUS | xargs
done
job=$(submit -o out -w n1 --thread-spec=3 --wrap 'echo $SLURM_CPUS_ON_NODE'); finish "$job"; cat out
srun -w n1 -S1 printenv SLURM_CPUS_ON_NODE
for options in -S4 '-S1 -N1 -n7' '-S1 --thread-spec=1' -Sx --thread-spec=0; do
  show sbatch $options --wrap true
done
job=$(submit -H --wrap true)
for change in CoreSpec=1 ThreadSpec=2 'CoreSpec=*' CoreSpec=0 ThreadSpec=-1 CoreSpec=x; do
  show scontrol update job "$job" "$change"
  fields "$job" CoreSpec ThreadSpec | xargs
  squeue -h -j "$job" -o %X
  squeue -j "$job" --json | grep -oE '"(core|thread)_spec": *[0-9]+' | tr -d ' ' | xargs
done
