# A task has the exit code of its failed prolog. A failed epilog is only reported.
# since: after 22.05
printf '#!/bin/sh\nexit 3\n' > fails
printf '#!/bin/sh\nkill -9 $$\n' > dies
chmod +x fails dies
for option in --task-{prolog,epilog}="$PWD"/{fails,dies}; do
  show srun -w n1 "$option" true 2>&1 | grep -oE '\S+ failed status=.*|Exited.*|\[exit.*'
done
