# What sacctmgr says as it modifies and deletes, with the associations that inherit a change.
# isolated
# since: after 22.05
try() { echo "> $*"; sacctmgr -i "$@" 2>errors; local status=$?; unhinted errors; ((status == 0)) || echo "[exit $status]"; }
quietly() { sacctmgr -i "$@" >/dev/null; }
quietly add qos high,small
quietly add account sci,art
quietly add account phy,chem Parent=sci
quietly add user kit_ann Account=art,phy,chem DefaultAccount=art
quietly add user kit_ann Account=phy Partition=debug,gpu MaxJobs=3
quietly add user kit_bob Account=sci,chem DefaultAccount=sci
quietly add user daemon Account=art
quietly add coordinator Account=phy Names=kit_bob
try modify account sci set MaxJobs=4
try modify account sci set GrpJobs=4 Description=science
try modify account sci set QOS+=small
try modify account chem set Parent=art
try modify account nope set MaxJobs=1
try modify account nope set Description=none
try modify account sci set RawUsage=0
try modify account sci set GrpTRES=cpu=4,mem=2G
try modify account sci set GrpTRES=cpu+=4,mem-=3G,node+=1
try modify account sci set GrpTRES=5=7
try modify account chem where User=kit_bob set GrpJobs=1
try -nP show assoc Account=sci User= format=GrpTRES
try modify user kit_ann set AdminLevel=operator MaxJobs=6 where Account=phy Partition=gpu
try modify user kit_ann set DefaultAccount=sci
try modify user kit_ann set DefaultAccount=phy
try modify user kit_ann set DefaultAccount=art
try modify user nope set MaxJobs=1
try modify cluster kit set GrpJobs=100
try modify qos high set Priority=3
try modify qos nope set Priority=3
try remove account chem where User=kit_bob
try delete user kit_ann Account=phy Partition=gpu
try delete user kit_ann Account=phy
try delete user daemon Account=art
try delete coordinator Account=phy Names=kit_bob
try delete coordinator Account=phy Names=kit_bob
try delete qos small
try delete qos nope
try delete user kit_ann,kit_bob
try delete user nope
try delete account phy
try delete account nope
try delete cluster nope
