# shellcheck shell=bash disable=SC2154,SC2016
# What an ordinary user does with an installed Slalom. $folder is open to all, and has the MPI program.

new_home() {
  rm -rf "${folder:?}/home"
  mkdir -m 700 "$folder/home"
  ((EUID != 0)) || chown 65534:65534 "$folder/home"
}

# as_user BIN LINE: runs a line of bash at home, with BIN first on PATH. Root acts as nobody.
as_user() {
  local become=()
  ((EUID != 0)) || become=(setpriv --reuid=65534 --regid=65534 --clear-groups)
  "${become[@]}" env -i -C "$folder/home" HOME="$folder/home" PATH="$1:/usr/bin:/bin" timeout 120 bash -c "$2" < /dev/null
}

# expect TEXT COMMAND...
expect() {
  local printed
  printed=$("${@:2}") || true
  [[ $printed == "$1" ]] || fail "${*:2}: printed \"$printed\", not \"$1\""
}

# run_jobs BIN: on the user's own cluster, which is then stopped.
run_jobs() {
  local stop='trap "slalom stop > /dev/null" EXIT'
  as_user "$1" 'for name in $(slalom help | sed -n "/^Slurm.s commands/,/^$/s/^  \([^ ]*\).*/\1/p"); do
    "'"$1"'/$name" --help | grep -q "^Usage: $name " || exit
  done; [[ $name ]]' || fail "one of Slurm's names does not work in $1"
  expect "job 1 of $(as_user "$1" 'id -un')" as_user "$1" "$stop"'
    sbatch --quiet --wait -o batch.out --wrap "echo job \$SLURM_JOB_ID of \$(id -un)" && cat batch.out'
  # The sum of the ranks, which would be 0 from each if they did not find one another.
  expect 3 as_user "$1" "$stop"'
    sbatch --quiet --wait -o mpi.out --wrap "srun --overcommit -n3 ../hello" && cat mpi.out'
  if type man groff &> /dev/null; then
    as_user "$1" 'man sbatch | grep "^Slalom" > /dev/null' || fail "man does not find Slalom's page of sbatch"
  fi
}
