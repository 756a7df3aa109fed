# A job's JSON has its base state beside a flag, a reason from a fixed list, its flags, and what its steps hold.
# isolated
# since: after 22.05
of() { squeue --json -t all -j "$1" | jq -c ".jobs[0] | $2"; }
state='[.job_state, .state_reason, .state_description]'

scontrol create PartitionName=billed Nodes=n1 TRESBillingWeights=CPU=3
busy=$(submit -p billed -n4 --mem=200 --wrap 'srun -n1 --exact --mem=50 sleep 1000')
gpus=$(submit -n1 -c8 --gpus-per-task=2 --gres-flags=enforce-binding -A root -p gpu --wrap 'trap "" TERM; touch ready; sleep 1000')
special=$(submit -w n2 --wrap 'sleep 1000')
held=$(submit -H -N 1,3 --cpu-freq=1000-2000:performance --wrap true)
array=$(submit -H -a 1-3%2 --cpu-freq=high --wrap true)

eventually prints '[1,50]' of "$busy" '.job_resources.nodes.allocation[0] | [.cpus.used, .memory.used]'
of "$busy" '.billable_tres.number + 0'
scontrol suspend "$busy"
of "$busy" '[.job_state, .priority.number]'

of "$held" '[.job_size_str, .cpu_frequency_minimum.number, .cpu_frequency_maximum.number, .cpu_frequency_governor.number]'
of "$held" '.flags - ["DEPENDENT"]'
of "$array" '[.cpu_frequency_minimum.set, .cpu_frequency_maximum.number, .cpu_frequency_governor.number]'
squeue --only-job-state --json -j "$array" | jq -c '.jobs[] | [(.job_id | sub("^[0-9]+"; "")), .state]'

await "$special" RUNNING
scontrol requeuehold "$special"
await "$special" PENDING
of "$special" "$state"

eventually test -e ready
of "$gpus" '[.tres_bind, .gres_detail, .flags - ["BACKFILL_ATTEMPTED", "SCHEDULING_ATTEMPTED", "JOB_IMPLICIT_MAX_NODES"]]'
scontrol show resources "$gpus"
scontrol --json show resources "$gpus" | jq -c .nodes
show scontrol show resources "$held" 2>&1 | sed "s/=$held /=HELD /"
show scontrol show resources 9999
scancel "$gpus"
of "$gpus" .job_state
finish "$gpus"
of "$gpus" '[.job_state, .gres_detail]'

scontrol update NodeName=n2 AvailableFeatures=intel,spare ActiveFeatures=intel
sinfo --json -n n2 -p long | jq -c '.sinfo[0].features'
scontrol --json ping | jq -c '.pings[0] | [.responding, .status]'
scontrol --yaml ping | head -1
