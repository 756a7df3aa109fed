# since: after 22.05
# isolated
# A file that changes nothing says so, which is how configuration tools tell. One that changes a limit names it.
cat >site.cfg <<END
QOS - 'short':Description='one':MaxJobsPU=3:Priority=5
Cluster - 'kit':Fairshare=1:QOS='normal'
Parent - 'root'
Account - 'lab':Description='a lab':Organization='org':Fairshare=3:GrpTRES=cpu=4
Parent - 'lab'
User - 'kit_bob':DefaultAccount='lab':Fairshare=2:MaxJobs=4:QOS='normal,short'
END
sacctmgr -i add qos short >/dev/null
sacctmgr -i load site.cfg 2>/dev/null | grep -c 'Nothing new added'
show sacctmgr -i load site.cfg
echo "It asks nothing."
show sacctmgr load site.cfg
sed -i 's/MaxJobs=4/MaxJobs=6:MaxSubmitJobs=8/' site.cfg
show sacctmgr -i load site.cfg 2>/dev/null
sacctmgr dump kit file=dump.cfg 2>/dev/null
show sacctmgr -i load dump.cfg
