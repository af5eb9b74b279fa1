#!/bin/sh
# check-install.sh wheel|git: install nightrec into a new environment elsewhere, and run its demo.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
uv=$checkout/.tools/bin/uv
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# Python compiles what the demo imports, once. Compiling all that is installed takes minutes.
unset PYTHONPATH PYTHONDONTWRITEBYTECODE NIGHTREC_CONFIG

"$checkout/.venv/bin/python" -m venv environment
case $1 in
  wheel)
    "$uv" build --quiet --wheel --out-dir . "$checkout"
    # The locked versions, which uv has in its cache.
    "$uv" export --quiet --project "$checkout" --frozen --no-emit-project --no-hashes |
      grep -v "^pyspark-client" >locked.txt
    "$uv" pip install --quiet --python environment -c locked.txt ./*.whl
    ;;
  git) environment/bin/pip install --quiet "git+file://$checkout" ;;
esac
environment/bin/nightrec demo --folder "${2:-$work/demo}"
