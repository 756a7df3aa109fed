#!/usr/bin/env bash
# debian_root.sh SUITE COMMAND...
#
# Runs COMMAND in a Debian system of its own, which has Slurm. So a real Slurm can be run without putting its commands on
# this machine's PATH. SUITE is Debian's name for a release: bookworm has Slurm 22.05, and unstable the latest.
#
# The first run builds the system under ~/.cache with mmdebstrap, to which it passes $MMDEBSTRAP_OPTIONS. COMMAND sees
# this machine's users, /tmp, /var/tmp, /home and checkout. Needs root.
set -euo pipefail
suite=$1
shift
root=${XDG_CACHE_HOME:-$HOME/.cache}/slalom/debian-$suite
checkout=$(realpath "$(dirname "$0")/../..")

if [[ ! -d $root ]]; then
  mkdir -p "$(dirname "$root")"
  rm -rf "$root.new"
  read -ra options <<< "${MMDEBSTRAP_OPTIONS:-}"
  mmdebstrap --quiet --variant=minbase "${options[@]}" \
    --include=slurmctld,slurmd,slurm-client,slurmdbd,munge,mariadb-server,python3,jq,procps,hostname,tzdata \
    "$suite" "$root.new" < /dev/null
  # Slurm's commands ask DNS for a controller if they have no configuration. With no server named, they ask loopback.
  : > "$root.new/etc/resolv.conf"
  mv "$root.new" "$root"
fi

# The mounts are in a namespace of their own, so they end with COMMAND.
# shellcheck disable=SC2016
exec unshare --mount bash -euc '
  root=$1 checkout=$2
  shift 2
  for path in /proc /sys /dev; do mount --rbind "$path" "$root$path"; done
  mkdir -p "$root$checkout"
  for path in /tmp /var/tmp /home /etc/passwd /etc/group /etc/hosts "$checkout"; do
    [[ -e $root$path ]] || touch "$root$path"
    mount --bind "$path" "$root$path"
  done
  exec chroot "$root" env --chdir="$PWD" PATH=/usr/sbin:/usr/bin "$@"
' - "$root" "$checkout" "$@"
