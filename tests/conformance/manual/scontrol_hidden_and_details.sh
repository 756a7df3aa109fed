# What scontrol shows only with --all or --details, and what a step shows of its job's GPU options.
# since: after 22.05
# set: PartitionName=secret Nodes=n1 Hidden=YES
# set: PartitionName=bobs Nodes=n1 AllowGroups=kit_bob
for option in --hide --all; do
  for user in root kit_ann kit_bob; do
    echo "== $user $option"
    as "$user" scontrol "$option" show node n1 | grep -oE 'Partitions=\S+' | tr '=,' '\n' | sort | paste -sd' '
    for partition in secret bobs; do as "$user" scontrol "$option" show partition "$partition" | sed -n 1p; done
  done
done
gres() { echo "== $*"; scontrol "$@" | grep -oE 'Gres\S*=\S+'; }
gres -d show node n1
gres -d show node n3
gres -d --hide show node n3
gres --hide -d show node n3

covert=$(as kit_ann sbatch --parsable -p secret --wrap 'sleep 600')
eventually prints "$covert.batch" squeue -h -s -j "$covert" -o %i
for option in --hide --all; do
  for name in '' "$covert"; do
    echo "steps with $option${name:+, named}: $(as kit_ann scontrol "$option" show step $name | grep -c ^StepId)"
  done
done
scontrol -d --oneliner show job "$covert" | grep -oE 'JOB_GRES=\S+ +Nodes='
scancel "$covert"

cat > steps.sh <<'END'
#!/bin/bash
for options in '' --gpus=1 --mem=100 --cpus-per-gpu=1; do
  echo "== srun $options"
  srun --quiet $options bash -c 'scontrol -d show step $SLURM_JOB_ID.$SLURM_STEP_ID' 2>&1 |
    grep -oE 'SLUID=|(CpusPerTres|MemPerTres|TresPerStep)=\S+'
done
END
job=$(submit -o steps.out -p gpu -w n3 --gpus=2 --cpus-per-gpu=2 --mem-per-gpu=1G steps.sh)
finish "$job"
cat steps.out
