# The queue has the exit status of a cancelled job's script, and accounting does not.
for script in 'touch up; exec sleep 600' 'trap "exit 7" TERM; touch up; sleep 600 & wait'; do
  rm -f up
  job=$(submit --wrap "$script"); eventually test -e up
  scancel "$job"; finish "$job"; accounted "$job"
  fields "$job" ExitCode
  sacct -X -n -P -j "$job" -o ExitCode
done
