# shellcheck shell=bash
# Brings a cluster of the profile `varied` to the state that the generated queries look at.
#
# Nothing in it changes afterwards but the clock. Each job names its nodes and waits for the one
# before, so the two clusters give the same ids to the same jobs, on the same nodes.

manage() { sacctmgr -i "$@" >/dev/null; }
# job USER SBATCH-ARGUMENTS...: submit, and leave the id in $job.
job() { job=$(as "$1" sbatch --parsable "${@:2}" | cut -d';' -f1); }
has_steps() { [[ $(squeue -a -h -s -j "$1" -o %i | wc -l) == "$2" ]]; }
accrues() { scontrol show job "$1" | grep -q "AccrueTime=[0-9]"; }
is_known() { scontrol show assoc_mgr "users=$1" flags=users | grep -q "DefAccount=biology"; }

manage add qos high Priority=100
manage add qos low Priority=10
manage add account physics,biology
manage add user kit_ann Account=physics
manage add user kit_ann Account=biology
manage add user kit_bob Account=biology
manage modify user kit_ann,kit_bob set QOS=normal,high,low DefaultQOS=normal
eventually is_known kit_bob

# Jobs that have ended.
job kit_ann -J 'done' -w n1 -t 10 --comment='first job' --wrap 'srun -J one true; srun -J two true'
accounted "$job"
job kit_bob -J broken -w 'n[1-2]' -n 2 -p long -q low -o 'broken-%j.out' --wrap 'srun sh -c "exit 4"; exit 3'
accounted "$job"
broken=$job
job root -J killed -w n4 -p gpu --gres=gpu:1 --mem=2G -t 90 --wrap 'kill -USR1 $$'
accounted "$job"
job kit_ann -J stopped -w n2 -A biology -C intel -t 20 --wrap 'srun sleep 7200 & exec sleep 7200'
eventually has_steps "$job" 2
eventually prints RUNNING sacct -n -P -j "$job.0" -o State
as kit_ann scancel --signal=KILL "$job.0"
eventually has_steps "$job" 1
as kit_ann scancel "$job"
accounted "$job"
job kit_bob -J unwanted --hold --wrap true
scancel "$job"
finish "$job"
# shellcheck disable=SC2016 # The job expands it.
job kit_bob -J sweep -w n5 -a 1-3%1 --wrap 'exit $((SLURM_ARRAY_TASK_ID == 2))'
accounted "$job"
as kit_ann srun -Q -J direct -w n6 -n 2 -t 5 true

# Jobs that run.
job root -J again -w n1 --wrap 'touch began; exec sleep 7200'
eventually test -e began
scontrol requeuehold "$job"
await "$job" PENDING
scontrol update "JobId=$job" StartTime=now
scontrol release "$job"
await "$job" RUNNING
job kit_ann -J solver -w 'n[1-2]' -n 4 -c 2 -q high -t 5:00:00 -L solver:2 --mem=1G --comment=important \
  -o 'solver-%x-%j.out' -e solver.err --wrap 'srun -J left -n 2 -N 2 -t 240 --exact --mem=100 sleep 7200'
eventually has_steps "$job" 2
solver=$job
job kit_bob -J Trainer -w n3 -p gpu --gpus=2 --cpus-per-gpu=2 --mem-per-gpu=1G -C 'amd&ib' -t 3-0 \
  --wrap 'srun sleep 7200'
eventually has_steps "$job" 2
job kit_ann -J 'long name of a job' -w n1 -p long -A biology --mem-per-cpu=512 --nice=5 --wrap 'sleep 7200'
await "$job" RUNNING
job root -J whole -w n5 --exclusive -t 400 --tmp=1024 --wrap 'sleep 7200'
await "$job" RUNNING
job kit_ann -J covert -w n1 -p secret --wrap 'sleep 7200'
await "$job" RUNNING
# Slurm's backfill gives a year to a job that has no limit.
scontrol update "JobId=$job" TimeLimit=UNLIMITED
job kit_bob -J paused -w n2 -t 300 -L mesh --wrap 'sleep 7200'
await "$job" RUNNING
scontrol suspend "$job"
job kit_bob -J tasks -w n2 -a 0-9,20%2 -q low -t 200 --wrap 'sleep 7200'
eventually prints "$(printf '%s\n' 0 1)" squeue -h -t R -j "$job" -o %K
job kit_ann -J pair -w n1 -t 180 : -J pair -w n3 -t 180 -n 2 --wrap 'sleep 7200'
await "$job" RUNNING

# A reservation, and a job in it.
scontrol create reservation ReservationName=course Nodes=n6 Users=kit_ann StartTime=now Duration=2-00:00:00 >/dev/null
scontrol create reservation ReservationName=repair Nodes=n7 Users=root StartTime=2036-03-04T05:00:00 Duration=90 \
  Flags=MAINT >/dev/null
job kit_ann -J lesson --reservation=course -t 150 --wrap 'sleep 7200'
await "$job" RUNNING

# Jobs that wait.
job kit_ann -J parked --hold -N 2-3 --ntasks-per-node=2 --time-min=10 -t 30 -x n4 --wrap true
job kit_bob -J after -d "afterok:$solver" -p debug,long -t 50 --mem=3000 --wrap true
job kit_bob -J never -d "afterok:$broken" --threads-per-core=1 --wrap true
await_reason "$job" DependencyNeverSatisfied
job kit_ann -J later --begin=2037-01-02T03:04:05 -t 15 --no-requeue --wrap true
job kit_bob -J licensed -L solver -p bobs -t 45 --wrap true
await_reason "$job" Licenses
job kit_ann -J hungry -p gpu --gres=gpu:a100:1 -t 2-00:00:00 -q high --wrap true
await_reason "$job" Resources
job root -J shut -p closed --wrap true
await_reason "$job" PartitionDown
last_eligible=$job
job kit_ann -J batch --hold -a 1-99:7 -A biology --wrap true

# Nodes out of service.
scontrol update NodeName=n2 State=DRAIN Reason='fan is loud'
scontrol update NodeName=n4 State=DOWN Reason='a reason of more than twenty letters'
scontrol update NodeName=n7 State=DRAIN Reason=disk Comment=ordered

# Slurm fills in AccrueTime in a later pass, and its accounting lags.
eventually accrues "$last_eligible"
eventually prints PENDING sacct -n -j "$last_eligible" -o State
