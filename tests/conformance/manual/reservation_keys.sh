# isolated
# profile: threads
# since: after 22.05
# A reservation's rarer keys and flags: what is shown of them, and which do not go together.
keys() { scontrol -o show reservation r | grep -oE "\b($1)=\S+" | paste -sd' '; }
try() {
  local shown=$1; shift
  echo "== $*"
  scontrol create ReservationName=r StartTime=now Duration=10 "$@" || return
  keys "$shown"
  scontrol delete ReservationName=r
}
try Flags Users=root NodeCnt=1 Flags=user_delete,rep,purge_comp=1:10,magnetic,daily,force_start
for flags in force_start replace,maint daily,weekly daily,time_float; do
  try Flags Users=root NodeCnt=1 Flags=$flags
done
try Flags Users=root Nodes=n1 Flags=replace
try Flags Users=root CoreCnt=1 Flags=replace
try 'Nodes|Flags' Users=root PartitionName=gpu
try 'Licenses|TRES' Users=root Nodes=n1 Licenses=solver
try 'QOS|Comment|MaxStartDelay' QOS=-normal Nodes=n1 Comment=hi MaxStartDelay=0:30
try 'Nodes|PartitionName|AllowedPartitions' AllowedPartitions=gpu,long NodeCnt=1
try QOS QOS=typo Nodes=n1
try QOS AllowedPartitions=typo Nodes=n1
try QOS Nodes=n1
try QOS Users=root Nodes=n1 EndTime=now+1hour
try 'Nodes|CoreCnt|TRES' Users=root TRES=gres/gpu=3
try 'Nodes|CoreCnt|TRES' Users=root TRES=gres/gpu=1 Nodes=n4 CoreCnt=2
try 'Nodes|CoreCnt|TRES' Users=root TRESPerNode=cpu=2 NodeCnt=2
try TRES Users=root TRES=gres/gpu=1 Nodes=n1
try TRES Users=root TRES=gres/typo=1

scontrol create ReservationName=r StartTime=now+10minutes Duration=20 Nodes=n1 Users=root Flags=TIME_FLOAT
keys 'Duration|Flags|State'
show sbatch --reservation=r --wrap true
show scontrol update ReservationName=r Skip
show scontrol update ReservationName=r Groups=root
scontrol delete ReservationName=r
