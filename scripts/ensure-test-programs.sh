#!/bin/sh
# Installs the servers, the browser and the tools that some tests use; without them those skip.
set -eu
sudo="sudo"
[ "$(id -u)" = 0 ] && sudo=""

missing=""
ls /usr/lib/postgresql/*/bin/postgres >/dev/null 2>&1 || missing="$missing postgresql"
[ -e /usr/share/java/postgresql.jar ] || missing="$missing libpostgresql-jdbc-java"
command -v redis-server >/dev/null || missing="$missing redis-server"
command -v chromium >/dev/null || missing="$missing chromium"
if [ -n "$missing" ]; then
  $sudo apt-get update -qq
  # shellcheck disable=SC2086
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
fi

if [ ! -x .tools/conda/bin/docker-compose ]; then
  if command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$PWD/.tools/conda" -c conda-forge docker-compose
  else
    echo "With no micromamba, the tests use the docker-compose that is installed." >&2
  fi
fi
