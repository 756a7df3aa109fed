# scontrol show assoc_mgr: every line of a user, an association and a QOS, with what jobs hold.
# isolated
# since: after 22.05
# set: AccountingStorageEnforce=limits,qos
{
  sacctmgr -i add qos capped Priority=10 MaxJobsPerUser=1 MaxJobsPerAccount=5 MaxTRESPerUser=cpu=14 GrpJobs=9 MaxWall=50
  sacctmgr -i add qos unused
  sacctmgr -i add account science Fairshare=3; sacctmgr -i add account lab parent=science MaxJobs=7
  sacctmgr -i add user kit_ann account=lab partition=debug qos=capped Priority=4 MaxTRES=mem=5G,cpu=20 Comment=hello
} > /dev/null
eventually as kit_ann sbatch --test-only --wrap true
run() { as kit_ann sbatch --parsable -o /dev/null -n2 -t10 --wrap 'sleep 300'; }
await "$(run)" RUNNING
await_reason "$(run)" QOSMaxJobsPerUserLimit
# What has been used, the fair share and which jobs accrue depend on the moment.
ask() {
  scontrol "$@" | sed -E 's/,energy=[^ }]*//g; s/(Mins[PAU]*=)cpu=N[^ }]*/\1.../g
    s/(Accrue[PAU]*=N)\([0-9]*\)/\1(...)/g; s/(UsageRaw[A-Za-z/]*=|GrpWall=)[^ ]*/\1.../g; s,(Factor=[0-9./]*)/[0-9.]*,\1/...,; s/$/|/'
}
ask show assoc_mgr users=kit_ann accounts=lab qos=capped,unused
ask -o show assoc_mgr users=kit_ann accounts=lab qos=capped,unused
ask show assoc_mgr users=zz accounts=zz qos=zz
ask -o show assoc_mgr users=zz flags=users
for words in flags=zz zz zz=1; do scontrol show assoc_mgr $words; done
