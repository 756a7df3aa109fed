# sacctmgr's lines for words that it cannot take.
# isolated
# since: after 22.05
try() { echo "> $*"; sacctmgr -i "$@" 2>errors; local status=$?; unhinted errors; ((status == 0)) || echo "[exit $status]"; }
quietly() { sacctmgr -i "$@" >/dev/null; }
quietly add qos high
quietly add account lab
while read -r words; do
  # shellcheck disable=SC2086
  try $words
done <<'WORDS'
add account x Parent=nope
add account x Cluster=nope
add account x QOS=nope
add account x DefaultQOS=nope
add account x MaxJobs=abc
add account x MaxWall=abc
add account x GrpTRES=foo=1
add account x GrpTRES=cpu
add account x foo=1
add account x Flags=foo
add account
add user kit_ann
add user kit_ann Account=nope
add coordinator Account=nope Names=nobody
add coordinator Account=lab
add coordinator Names=root
add wckey x
modify account lab set Name=other
modify account lab foo=1 set MaxJobs=1
modify account lab set
modify account lab set MaxJobs+=4
modify account lab set GrpTRES+=cpu=4
modify qos high set PreemptMode=foo
modify user root set Partition=x
modify foo
delete account
delete coordinator
show job
show user foo=1
show qos format=foo
dump
dump nope
load
load nofile
foo
quit
WORDS
sacctmgr -i modify qos high set Preempt=high 2>&1 | grep '^ Error'
sacctmgr -i modify qos normal set Preempt=high >/dev/null
sacctmgr -i modify qos high set Preempt=normal 2>&1 | grep '^ Error'
quietly add user kit_bob Account=lab DefaultQOS=normal
sacctmgr -i modify account lab set QOS=high 2>&1 | grep '^ Error'
