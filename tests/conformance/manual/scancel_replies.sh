# What scancel says about jobs that are gone, filtered out or another user's, and --admin-comment.
# since: after 22.05
ended=$(submit --wrap true); finish "$ended"
running=$(submit -J solver --wrap 'sleep 600'); await "$running" RUNNING
try() { echo "== $*"; show scancel "$@"; }
try -s CONT "$ended"
try -Q -s CONT "$ended"
try "$ended.0"
try -t PD "$ended"
try -i -Q "$ended"
try -v -n other "$running"
try -v -n none -u root -A a -p p -q q -t PD -R r -w n1 --wckey w
try -v -s CONT -b "$running"
try -v -s CONT -f "$running"
as kit_bob scancel -u root -n solver || echo refused

waiting=$(submit --hold --wrap true)
try -v -b "$waiting"; await "$waiting" CANCELLED
own=$(as kit_bob sbatch --parsable --hold --wrap true)
as kit_bob scancel --admin-comment=mine "$own" 2>/dev/null
try --admin-comment='too hot' "$running"; await "$running" CANCELLED
squeue -h -t all -S i -j "$running,$own" -O State:'|',admin_comment:
try --admin-comment=late 719999

job=$(submit -n 2 --wrap 'for name in killed cancelled; do
  srun -n 1 --overlap -J $name sh -c "touch $name; exec sleep 600" &
  until test -e $name; do sleep 0.1; done
done
exec sleep 600')
eventually test -e cancelled
try --signal=KILL "$job.0"
try "$job.1"
eventually prints "$job.batch" squeue -h -s -j "$job" -o %i
scancel "$job"; accounted "$job"
sacct -n -P -j "$job.0" -o JobName,State,ExitCode | grep killed
sacct -n -P -j "$job.1" -o JobName,State | grep cancelled
