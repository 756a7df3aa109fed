# sacct's filters with empty, wrong and shortened values.
# since: after 22.05
wide=$(submit -J Wide -w 'n[1-2]' -C intel --wrap 'srun -N 1 -w n2 true'); accounted "$wide"
direct=$(srun -J direct printenv SLURM_JOB_ID); accounted "$direct"
held=$(submit -J held --hold --wrap true); scancel "$held"; accounted "$held"
list() { echo "== $*"; show sacct -n -P -j "$wide,$direct,$held" -o JobName "$@"; }
list -X --name=wide
for option in --accounts --partition --qos --name --nodelist --associations --flags --constraints --uid --gid; do
  list -X "$option="
done
list -X -C INTEL
list -N n2 --name=Wide
list -X -i 1-2
list -X -i 0
list -X -k 0
list -X -q normal,nothing
list -X -F schedsubmit
list -X -F nothing
list -X -s CG
list -X -s CA -S now-1hours -E now
list -X -S ''
list -X --units=giga -o ReqMem --name=Wide
list -X -j 0
list -X -j 5.x
list -X --whole-hetjob=perhaps
list -B --env-vars
show sacct --env-vars
list -X -a -u daemon
list -X -u daemon -a
sacct -n -P -j "$wide" -o JobName,ReqCPUFreq
sacct -n -P -X -o JobName -j "$(sacct -n -P -X -j "$wide" -o SLUID)"
