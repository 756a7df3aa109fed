# sacctmgr show transaction: what each edit is called, what it was made to, and the conditions that choose among them.
# isolated
# since: after 22.05
{
  sacctmgr -i add account lab
  sacctmgr -i add user kit_ann account=lab
  sacctmgr -i add qos quick
  sacctmgr -i modify qos quick set Priority=5
  sacctmgr -i modify user kit_ann set MaxJobs=4
  sacctmgr -i modify user kit_ann set AdminLevel=Operator
  eventually as kit_ann sacctmgr -i modify account lab set Description=wet
  sacctmgr -i add coordinator account=lab names=kit_ann
} > /dev/null
ask() { echo "== $*"; sacctmgr -nP show transaction format=Action,Actor,Where "$@"; }
ask users=kit_ann
ask accounts=lab users=kit_ann action='Add Associations,Modify Associations'
ask action='Add QOS,Modify QOS'
ask actor=kit_ann
ask end=now-1hour
ask clusters=elsewhere
sacctmgr -nP show txn withassoc action='Modify Associations' format=User,Account,Cluster
sacctmgr show transaction actor=nobody
sacctmgr show transaction actor=nobody withassoc
for words in action=zz id=x foo=1 format=zz; do show sacctmgr show transaction $words; done
