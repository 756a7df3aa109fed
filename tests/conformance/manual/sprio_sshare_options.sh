# How the options of sprio and sshare combine, and which columns they bring.
# isolated
# since: after 22.05
# set: PriorityType=priority/multifactor
# set: PriorityWeightJobSize=50
# set: PriorityWeightTRES=cpu=20,mem=30
{ sacctmgr -i add account lab; sacctmgr -i add user kit_ann,kit_bob account=lab; } > /dev/null
show sprio -j 99
await "$(submit --exclusive -N4 --wrap 'sleep 300')" RUNNING
job=$(submit -N4 --wrap true)
eventually prints "$job" sprio -h -o %i
for words in '-j 99' '-u kit_ann' '-n -u kit_ann' '-p long --sibling' '-l -p long --sibling' '-w -n' '-w -o %t|%T' '-l -o %i'; do
  show sprio $words
done
SPRIO_FORMAT=%i sprio -l -p long
SPRIO_SIBLING=1 sprio -p long
eventually prints 3 eval 'sshare -naU | wc -l'
for words in '-a -u kit_ann' '-u kit_ann -a' '-u root -u kit_bob' '-M kit -o Account'; do
  echo "== $words"; sshare -UP -o User $words
done
sshare --helpformat
