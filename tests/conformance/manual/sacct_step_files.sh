# sacct has the files that a step's --input, --output and --error named.
# since: after 22.05
mkdir sub; touch in
job=$(submit -w n1 -n2 -J name -o /dev/null --wrap 'srun true; srun -o o_%s_%t_%n_%N_%x true; srun -e sub/e -i in true
  srun -i none -o none true; srun -D sub -o relative true')
finish "$job"; accounted "$job"
{
  sacct -nP -j "$job" -o StdIn,StdOut,StdErr
  sacct -nP -j "$job" --expand-patterns -o StdIn,StdOut,StdErr
  sacct -j "$job.1" --json | grep -oE '"stdout(_expanded)?": *"[^"]*o_[^"]*"' | tr -d ' \\' | sort
} | sed "s,$PWD,PWD,g"
