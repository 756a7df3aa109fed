# `sacctmgr load` names each setting that it changes once, and with `clean` too it knows when nothing changes.
# isolated
cat >site.cfg <<END
QOS - 'short':MaxJobsPU=3
Parent - 'root'
Account - 'one':Description='first':GrpTRES=cpu=4
Account - 'two'
Account - 'three'
Parent - 'one'
User - 'kit_bob':DefaultAccount='one':MaxJobs=4:QOS='short'
Parent - 'two'
User - 'kit_bob':DefaultAccount='one'
END
sacctmgr -i load site.cfg
sacctmgr -i load site.cfg clean
sed -i "s/PU=3/PU=5/; s/first/other/; s/:MaxJobs=4//; s/DefaultAccount='one'/DefaultAccount='two'/; /three/d" site.cfg
sacctmgr -i load site.cfg clean
