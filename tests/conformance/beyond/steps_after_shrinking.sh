# srun follows a job's new size even if the script has not read the resize file. Slurm's fails on the old counts.
cat > job.sh <<'JOB'
#!/bin/bash
scontrol update JobId="$SLURM_JOB_ID" NodeList=n1,n3 >/dev/null
srun printenv SLURMD_NODENAME | sort
JOB
job=$(submit -w 'n[1-3]' -n3 -o out job.sh); finish "$job"; accounted "$job"; cat out
sacct -X -n -P -j "$job" -o State,NodeList,AllocCPUS
