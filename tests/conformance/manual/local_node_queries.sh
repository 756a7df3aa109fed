# scontrol asks the node that it runs on for its jobs, steps and processes.
# since: after 22.05
cat > task.sh <<'TASK'
#!/bin/bash
[ "$SLURM_PROCID" = 1 ] || { until [ -e over ]; do sleep 0.1; done; exit; }
exec 2>&1
scontrol listjobs
scontrol liststeps | sort
scontrol listpids "$SLURM_JOB_ID.0" | awk 'NR > 1 && $4 != "-" { print $2, $3, $4, $5 }'
scontrol listpids "$SLURM_JOB_ID.7"; echo "[exit $?]"
scontrol listpids word; echo "[exit $?]"
scontrol pidinfo $$ | sed -E 's/ends at .*/ends at TIME/; s/is [0-9]+ s/is N s/'
scontrol pidinfo 1; echo "[exit $?]"
scontrol show slurmd | cut -d= -f1
scontrol show slurmd | grep Hostname
ps -o args= -p $PPID
touch over
TASK
chmod +x task.sh
job=$(submit -w n2 -n2 -t5 -o out --wrap 'srun ./task.sh'); finish "$job"
sed 's/ *$//; s/  */ /g' out
