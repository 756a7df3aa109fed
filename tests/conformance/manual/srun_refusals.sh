# What srun refuses, and in which words.
# since: after 22.05
for options in --ignore-signals={KILL,foo,} --jobid=999999 -r1 -Z --het-group=0 --pty=x '--pty -o file' '-Q -v' \
  --pty --pty=0 --epilog=/bin/false; do
  echo "== $options"
  show srun $options true
done
SLURM_TEST_EXEC=1 show srun absent
show srun --bcast absent
echo '0 true' > plan; show srun -n2 --multi-prog plan
inside() { echo "== $*"; salloc -Q -N3 "$@"; echo "[exit $?]"; }
inside srun -N3 --relative=1 true
inside srun -n1 true : -n1 true : -n1 true : -n1 true
inside srun --test-only true
inside sbcast -w n1 plan /proc/plan
inside sbcast -w n1 plan .
inside sbcast absent copy
