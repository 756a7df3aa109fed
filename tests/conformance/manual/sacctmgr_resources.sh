# Remote licenses: their parts, their listing, and the deficit that LastConsumed leaves.
# isolated
# since: after 22.05
try() { echo "> $*"; sacctmgr -i "$@" 2>errors; local status=$?; unhinted errors; ((status == 0)) || echo "[exit $status]"; }
quietly() { sacctmgr -i "$@" >/dev/null; }
licenses() { scontrol -o show licenses | sed 's/ LastUpdate=\S*//'; }
has() { licenses | grep -q "$1"; }
try add resource Name=Mesher Server=Keys Type=License Count=12 Cluster=kit Allowed=25
try add resource cad Count=10
try add resource cad Count=10
try add resource cad Cluster=kit Allowed=50
try add resource fem Count=10 Flags=Absolute Cluster=kit Allowed=8 ServerType=FlexLM Description="A Thing" LastConsumed=3
try add resource spare Count=5
try add resource none Cluster=kit Allowed=8
try add resource none Count=5 Type=foo
try add resource Count=3
try add resource none Count=5 Cluster=kit Allowed=101 | tail -2
try add resource none Count=5 Cluster=kit Allowed=50 Flags=SharedPool | tail -2
try show resource
try show resource WithClusters
try -P show resource Server=keys format=ID,Name,Description,Allowed,Cluster
eventually has fem; licenses
try modify resource cad set Count=20
try modify resource cad set Allowed=20
try modify resource cad Cluster=kit set Allowed=30
try modify resource cad Cluster=kit set Count=30
try modify resource fem set Description=other
try modify resource fem set LastConsumed=9
try modify resource none set Count=1
eventually has LastConsumed=9; licenses
job=$(submit -L fem@slurmdb:2 --wrap true); await_reason "$job" Licenses
quietly modify resource fem set LastConsumed=0; await "$job" COMPLETED
try delete resource cad Cluster=kit
try delete resource cad
try delete resource fem
try delete resource none
try delete resource
try -P show resource format=Name
