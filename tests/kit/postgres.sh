#!/usr/bin/env bash
# postgres.sh FOLDER [OPTION...]: runs a throw-away PostgreSQL server in the foreground, with its data and its socket in
# FOLDER, where the role slalom needs no password. It listens on no port unless an option says so, and there it asks
# for one. Root runs it as nobody. With no arguments, it only says by its status whether PostgreSQL is installed.
set -euo pipefail
for folder in /usr/lib/postgresql/*/bin; do PATH=$folder:$PATH; done
command -v initdb > /dev/null || exit
(($#)) || exit 0

mkdir -p "$1" && cd "$1"
as_user=()
if ((EUID == 0)); then
  chown -R 65534:65534 .
  as_user=(setpriv --reuid=65534 --regid=65534 --clear-groups)
fi
if [[ ! -d data ]]; then
  "${as_user[@]}" initdb --no-sync --no-locale -E UTF8 -U admin data > /dev/null 2>&1
  printf '%s\n' 'local all all trust' 'host all all all scram-sha-256' > data/pg_hba.conf
  "${as_user[@]}" postgres --single -F -D data postgres > /dev/null <<< \
    "CREATE ROLE slalom LOGIN CREATEDB PASSWORD 'sesame'; ALTER DATABASE postgres OWNER TO slalom"
fi
exec "${as_user[@]}" postgres -D data -k "$PWD" -c listen_addresses= -c shared_buffers=16MB "${@:2}"
