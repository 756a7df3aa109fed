# A job with --no-kill stops listing a node that has failed, and its later steps run on the others.
# isolated
cat > job.sh <<'JOB'
#!/bin/bash
until [ -e go ]; do sleep 0.1; done
srun -N2 -n2 printenv SLURMD_NODENAME 2>/dev/null | sort
JOB
job=$(submit -N3 --no-kill -o out job.sh); await "$job" RUNNING
eventually test -e out
scontrol update NodeName=n2 State=DOWN Reason=test
squeue -h -j "$job" -o '%T %D %N'
touch go; finish "$job"; accounted "$job"; cat out
sacct -X -n -P -D -j "$job" -o State,NodeList
