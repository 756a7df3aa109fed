# sacctmgr modify job changes the record of an ended job. Its owner may change only some fields.
# isolated
# since: after 22.05
try() { echo "> $*"; sacctmgr -i "$@" 2>errors; local status=$?; unhinted errors; ((status == 0)) || echo "[exit $status]"; }
quietly() { sacctmgr -i "$@" >/dev/null; }
try_as() { as "$1" sacctmgr -i modify job "${@:2}" >/dev/null 2>&1; echo "$1 ${*:4}: exit $?"; }
anns=$(as kit_ann sbatch --parsable -o /dev/null --wrap true); roots=$(submit --wrap true); array=$(submit -a 1-2 --wrap true)
finish "$anns" "$roots" "$array"; accounted "$anns" "$roots" "$array"
list() { sacct -a -X -n -P -o JobID,Comment,AdminComment,SystemComment,Extra,DerivedExitCode; }
{
  try modify job JobID="$anns" set Comment="Hello There" DerivedExitCode=5 AdminComment=A SystemComment=S Extra=E
  try modify job "${array}_2" set Comment=task | grep -c submitted
  try modify job "$roots" set DerivedExitCode=768
  try modify job 999 set Comment=x
  try modify job "$anns"
  try modify job foo=1 set Comment=x
  try modify job abc set Comment=x
} | sed 's/ at .*/ at TIME/'
list
try_as kit_ann "$anns" set Comment=mine
try_as kit_ann "$anns" set AdminComment=mine
try_as kit_ann "$roots" set Comment=mine
quietly modify job User=kit_ann set Extra=
list
