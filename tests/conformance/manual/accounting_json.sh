# --json of sacctmgr and sshare has Slurm's shapes, with each limit in its place.
# isolated
# since: after 22.05
{
  sacctmgr -i add qos hi Description=high Priority=10 Flags=DenyOnLimit,NoDecay GraceTime=30 Preempt=normal \
    PreemptMode=requeue PreemptExemptTime=00:10:00 UsageFactor=1.5 UsageThreshold=0.25 LimitFactor=2 GrpJobs=1 \
    GrpSubmitJobs=2 GrpJobsAccrue=3 GrpWall=4 GrpTRES=cpu=5,mem=1G GrpTRESMins=cpu=6 GrpTRESRunMins=cpu=7 MaxWall=8 \
    MaxTRESMins=cpu=9 MaxTRES=cpu=10,gres/gpu=1 MaxTRESPerNode=cpu=11 MinTRES=cpu=12 MaxJobsPA=13 MaxSubmitJobsPA=14 \
    MaxJobsAccruePA=15 MaxJobsPU=16 MaxSubmitJobsPU=17 MaxJobsAccruePU=18 MaxTRESPA=cpu=19 MaxTRESRunMinsPA=cpu=20 \
    MaxTRESPU=cpu=21 MaxTRESRunMinsPU=cpu=22 MinPrioThresh=23
  sacctmgr -i add account phys Description=physics Organization=sci Fairshare=7 Priority=30 QOS=hi,normal DefaultQOS=hi \
    GrpJobs=1 GrpSubmitJobs=2 GrpJobsAccrue=3 GrpWall=4 GrpTRES=cpu=5,mem=1G GrpTRESMins=cpu=6 GrpTRESRunMins=cpu=7 \
    MaxWall=8 MaxTRESMins=cpu=9 MaxTRES=cpu=10 MaxTRESPerNode=cpu=11 MaxJobs=16 MaxSubmitJobs=17 MaxJobsAccrue=18 \
    MinPrioThresh=23 MaxTRESRunMins=cpu=24
  sacctmgr -i add account sub Parent=phys
  sacctmgr -i add user daemon Account=phys
  sacctmgr -i add user daemon Account=sub Partition=long Fairshare=parent
  sacctmgr -i add user daemon WCKey=first
  sacctmgr -i add coordinator Account=phys Names=daemon
} > /dev/null 2>&1

# A line for each value under that key, after its path.
flat() {
  python3 -c '
import json, sys
def walk(path, value):
    if isinstance(value, dict) and "infinite" in value:
        print(path, "infinite" if value["infinite"] else value["number"] if value["set"] else "unset")
    elif isinstance(value, dict) and "type" in value and "count" in value:
        print(path, *value.values())
    elif value and isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            walk(f"{path}.{key}", item)
    else:
        print(path, json.dumps(value))
walk("", json.load(sys.stdin)[sys.argv[1]])' "$1"
}
sacctmgr --json show qos | flat qos
sacctmgr --json show assoc Account=phys,sub | flat associations | grep -E '^\.[03]\.'
sacctmgr --json show assoc Partition=long WOPLimits | flat associations | grep -v 'infinite\|\[\]'
sacctmgr --json show account | flat accounts | grep '^.0'
sacctmgr --json show account sub WithAssoc WithCoord | flat accounts
sacctmgr --json show user daemon WithAssoc WithCoord | flat users
sacctmgr --json show wckey | flat wckeys
sacctmgr --json show tres | flat TRES | sed -n 1,8p
sacctmgr --json show cluster | flat clusters | grep -E 'name|nodes|root|rpc|cpu| mem|gpu '
sacctmgr --json show account absent | flat accounts
sacctmgr --yaml show account phys | grep -c physics
eventually prints 7 sshare -n -A phys -u root -o RawShares
sshare --json -A phys -u root | flat shares | grep -E '^.shares.0.(name|parent|partition|shares|type|usage |tres.*\.0\.)|total'
