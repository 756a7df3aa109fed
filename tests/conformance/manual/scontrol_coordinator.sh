# isolated
# set: AccountingStorageEnforce=associations
# A coordinator may move another user's job only to an account that they coordinate too.
{
  sacctmgr -i add account lab,annex,other
  sacctmgr -i add user kit_ann,kit_bob account=lab,annex,other DefaultAccount=lab
  sacctmgr -i add coordinator account=lab,annex names=kit_bob
} > /dev/null
eventually as kit_ann sbatch --test-only -A other --wrap true
job=$(as kit_ann sbatch --parsable -H -A lab --wrap true)
eventually as kit_bob scontrol update JobId="$job" Account=annex
show as kit_bob scontrol update JobId="$job" Account=other
fields "$job" Account
scancel "$job"
