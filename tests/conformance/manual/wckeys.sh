# A user's wckeys and their default, and the wckey that a job is given or refused.
# set: AccountingStorageEnforce=associations,wckeys
# isolated
# since: after 22.05
try() { echo "> $*"; sacctmgr -i "$@" 2>errors; local status=$?; unhinted errors; ((status == 0)) || echo "[exit $status]"; }
quietly() { sacctmgr -i "$@" >/dev/null; }
quietly add account lab
quietly add user kit_ann Account=lab
try add user kit_ann WCKey=Alpha,beta
try add user kit_ann WCKey=alpha
try add user kit_bob Account=lab WCKey=one DefaultWCKey=two
try show wckey format=WCKey,Cluster,User,ID
try -P show wckey User=kit_bob
try -P show user format=User,DefaultWCKey
try modify user kit_ann set DefaultWCKey=beta
try modify user kit_ann set DefaultWCKey=gamma
try delete user kit_bob WCKey=two
try delete user kit_bob WCKey=none
try -P show user format=User,DefaultWCKey
sacctmgr dump kit file=dump.cfg 2>/dev/null; grep "^User - 'kit" dump.cfg
quietly delete user kit_bob
sacctmgr -i load dump.cfg >/dev/null 2>&1
try -P show wckey User=kit_bob
eventually as kit_bob sbatch --test-only --wckey=one --wrap true
for option in --hold --wckey=ALPHA --wckey=one; do
  job=$(as kit_ann sbatch --parsable --hold $option --wrap true) && squeue -h -j "$job" -o %w
done
squeue -h -j "$(submit --hold --wrap true)" -o %w
job=$(squeue -h -u kit_ann -S i -o %i | head -1)
scontrol update JobId="$job" WCKey=one 2>&1 | unhinted | sed "s/$job\$/JOB/"
scontrol update JobId="$job" WCKey=alpha; squeue -h -j "$job" -o %w
