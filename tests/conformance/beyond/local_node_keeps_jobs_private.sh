# Under PrivateData=jobs, a node lists a job only to its owner and to root. Slurm's lists it to anyone.
# set: PrivateData=jobs
cat > job.sh <<'JOB'
#!/bin/bash
for user in root kit_ann; do
  setpriv --reuid=$user --regid=$user --init-groups scontrol listjobs | grep -c '^[0-9]'
  setpriv --reuid=$user --regid=$user --init-groups scontrol listpids "$SLURM_JOB_ID" >/dev/null 2>&1; echo "[exit $?]"
done
JOB
anns=$(as kit_ann sbatch --parsable -w n2 -o anns --wrap 'sleep 600'); eventually test -e anns
job=$(submit -w n2 -o out job.sh); finish "$job"; cat out
scancel "$anns"
