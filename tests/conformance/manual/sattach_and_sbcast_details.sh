# What sattach and sbcast refuse, which streams a filter holds for, and who may write sent libraries.
# since: after 22.05
job=$(submit -w n1 -n2 --wrap 'srun sh -c "echo out\$SLURM_PROCID; echo err\$SLURM_PROCID >&2; touch up\$SLURM_PROCID; until [ -e go ]; do sleep 0.1; done"')
eventually test -e up0 -a -e up1
held=$(submit -H --wrap true)
{
  for words in '' "$job" "$job.batch" "$job.0 more" "-Q -v $job.0" "--output-filter=x $job.0"; do show sattach $words; done
  for words in -j999999 "-j$job -w n2" "-j$job.9" "-j$job+1" "-j$held"; do show sbcast $words /bin/true copy; done
} 2>&1 | sed -E "s/job $held\b/job HELD/; s/job $job\b/job ID/"
sbcast -j "$job" --send-libs --exclude=NONE /bin/true copy
stat -c %a copy_libs
show srun --bcast=/proc/copy /bin/sh -c true 2>&1 | grep -E 'fatal|exit'
sattach --output-filter=1 "$job.0" > shown 2>&1 &
eventually grep -q out1 shown; eventually grep -q err1 shown
touch go; wait
sort shown
