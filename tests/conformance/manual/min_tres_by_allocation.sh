# profile: threads
# isolated
# since: after 22.05
# set: AccountingStorageEnforce=limits
# A QOS's MinTRES is met by what a job is given: whole cores, a whole node with its GPUs, or the top of a range of nodes.
sacctmgr -i add qos cpus MinTRES=cpu=8 >/dev/null
sacctmgr -i add qos gpus MinTRES=gres/gpu=1 >/dev/null
sacctmgr -i add qos nodes MinTRES=node=2 >/dev/null
sacctmgr -i modify user root set QOS+=cpus,gpus,nodes >/dev/null
eventually sbatch --test-only -q nodes -N2 --wrap true
start() { submit -t 1 -o /dev/null "$@" --wrap true; }
for words in '-q cpus -n7' '-q cpus --exclusive' '-q gpus --exclusive -w n3' '-q nodes -N1-2'; do
  read -ra options <<<"$words"
  await "$(start "${options[@]}")" COMPLETED && echo "$words runs"
done
short=$(start -q cpus -n5)
await_reason "$short" QOSMinCpuNotSatisfied && echo "-n5 waits"
scancel "$short"
