# Which lines each of sreport's reports has, how its conditions choose them, and how it refuses.
# isolated
# since: after 22.05
# set: AccountingStorageEnforce=associations
{
  sacctmgr -i add account science,arts; sacctmgr -i add account lab parent=science; sacctmgr -i add qos high
  sacctmgr -i add user kit_ann account=science,lab qos=normal,high; sacctmgr -i add user kit_bob account=arts
} > /dev/null
eventually as kit_bob sbatch --test-only --wrap true
run() { as "$1" sbatch --parsable -o /dev/null "${@:2}" --wrap 'sleep 2'; }
accounted $(run kit_ann -A lab -n8 --qos=high; run kit_ann -A science -n3; run kit_bob -n1)
sacctmgr -i rollup now-1hour now+1hour &> /dev/null
ask() { echo "== $*"; sreport -nP "$@" start=now-1hour end=now+1hour; }
ask cluster AccountUtilizationByUser tree format=Account,Login
ask cluster AccountUtilizationByUser accounts=science tree format=Account,Login
ask cluster AccountUtilizationByUser users=kit_bob format=Account,Login
ask cluster aq qos=high tree format=Account,QOS
ask cluster ua kit_ann format=Login,Account
ask cluster ua accounts=science format=Login,Account
ask user top accounts=science format=Login,Account
ask user top users=no_such_user
ask user top topcount=1 format=Login format=Account
ask -T cpu,zz,mem user top topcount=1 format=Login,TresName
ask -T all cluster utilization format=TresName,TresCount,Down,PlannedDown | grep -v "gpumem\|gpuutil"
for words in '' flat 'flat accounts=science' acctasparent 'acctasparent accounts=science' users=kit_bob partitions=long; do
  ask job sizes printjobcount grouping=2,4 $words
done
heading() { show sreport "$@" start=2001-03-01 end=2001-03-02 | sed -E 's/2001-03-([0-9]+)T/March \1 /g' | grep -v '^-*$'; }
for report in aq uw wu; do heading cluster $report; done
heading -T cpu,mem cluster wu
for report in sizesbyaccount sizesbyaccountandwckey sizesbywckey; do heading job $report grouping=2; done
heading -T mem -t secper job sizes grouping=2
TZ=UTC SLURM_TIME_FORMAT=%s heading cluster utilization
heading -T node cluster utilization
heading -T node -t percent user top
heading -T cpu,mem job sizes
for words in cluster 'cluster zz' 'job zz' 'user zz' 'reservation zz' time quiet 'quiet x' verbose parsable2 exit; do show sreport $words; done
