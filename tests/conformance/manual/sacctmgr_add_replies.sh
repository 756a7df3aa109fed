# What sacctmgr says as it adds QOS, accounts, users and coordinators.
# isolated
# since: after 22.05
try() { echo "> $*"; sacctmgr -i "$@" 2>errors; local status=$?; unhinted errors; ((status == 0)) || echo "[exit $status]"; }
quietly() { sacctmgr -i "$@" >/dev/null; }
try add qos high
try add qos high
try add qos big,small Description="Big One" Priority=10 Flags=NoDecay,DenyOnLimit,Relative GraceTime=90 GrpJobs=1 \
  GrpJobsAccrue=2 GrpSubmit=3 GrpTRES=gres/gpu=2,node=2,cpu=4,mem=2048 GrpTRESMins=cpu=2048 GrpTRESRunMins=cpu=6 GrpWall=70 \
  LimitFactor=1.5 MaxJobsAccruePA=8 MaxJobsAccruePU=9 MaxJobsPA=10 MaxJobsPU=11 MaxSubmitJobsPA=12 MaxSubmitJobsPU=13 \
  MaxTRES=cpu=14 MaxTRESMins=cpu=15 MaxTRESPA=cpu=16 MaxTRESPN=cpu=17 MaxTRESPU=cpu=18 MaxTRESRunMinsPA=cpu=19 \
  MaxTRESRunMinsPU=cpu=20 MaxWall=1-2 MinPrioThresh=21 MinTRES=cpu=1 Preempt=high,normal PreemptExemptTime=5 \
  PreemptMode=requeue,within UsageFactor=0.5 UsageThreshold=0.25
try add qos unlimited MaxJobs=-1 MaxWall=-1 GrpTRES=cpu=-1
try add account sci,art Description="Two Words" Organization=Uni Comment=Hi DefaultQOS=high Fairshare=5 GrpJobs=1 \
  GrpJobsAccrue=2 GrpSubmit=3 GrpTRES=node=2,cpu=4,mem=200 GrpTRESMins=cpu=5 GrpTRESRunMins=cpu=6 GrpWall=70 MaxJobs=8 \
  MaxJobsAccrue=9 MaxSubmit=10 MaxTRES=cpu=11 MaxTRESMins=cpu=12 MaxTRESRunMins=cpu=77 MaxTRESPerNode=cpu=13 MaxWall=14 \
  MinPrioThresh=15 Priority=16 QOS=high,normal
try add account phy Parent=sci Fairshare=parent QOS+=small QOS-=normal MaxJobs=-1
try add account phy
try add account phy,chem Parent=sci
try add account free QOS=unlimited DefaultQOS=unlimited
try add user kit_ann Account=phy,art DefaultAccount=art AdminLevel=operator MaxJobs=3 Comment=yo
try add user kit_ann Account=phy
try add user kit_ann Account=phy Partition=debug,gpu
try add user kit_bob Account=art DefaultAccount=sci
try add coordinator Account=phy Names=kit_bob
try show qos big
try -P show assoc Account=free,phy
try -P show assoc Account=sci User= format=Comment,GrpMem,MaxTRESRunMins,MinPrioThreshold,Flags
try -P show user WithCoord
sacctmgr dump kit file=dump.cfg 2>/dev/null
grep -v "^#\|^Account - '\(sci\|art\)'" dump.cfg | sed 's/:PreemptExemptTime=\(300\|.00:05:00.\)//'
