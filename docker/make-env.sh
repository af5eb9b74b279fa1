#!/bin/sh
# make-env.sh PROJECT_FOLDER [FILE]: compose's settings, with new passwords. Default: docker/.env.
set -eu
project=$(cd "${1:?names the folder that holds nightrec.yaml}" && pwd)
file=${2:-$(dirname "$0")/.env}
if [ -e "$file" ]; then
  echo "$file is there already, and the database knows its password." >&2
  exit 2
fi
random() { od -An -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }
umask 077
cat >"$file" <<END
PROJECT_FOLDER='$project'
POSTGRES_PASSWORD=$(random 24)
MINIO_PASSWORD=$(random 16)
ADMIN_PASSWORD=$(random 16)
SIGNING_KEY=$(random 64)
END
echo "Wrote $file. Sign in as admin, with its ADMIN_PASSWORD." >&2
