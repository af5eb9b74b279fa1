#!/bin/sh
# install-dependencies.sh VENV cpu|cuda: the locked dependencies, in a new environment.
set -eu
venv=$1
case $2 in
  cuda) left_out='^$' ;;
  cpu) left_out='^(torch|triton|nvidia-[a-z0-9-]*|cuda-[a-z-]*)==' ;;
  *) echo "TORCH is \"$2\"; use cpu or cuda." >&2; exit 2 ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet --no-cache-dir "uv>=0.13,<0.14"
"$work/tools/bin/uv" export --quiet --frozen --no-dev --no-emit-project --no-hashes >"$work/locked.txt"
grep -Ev "$left_out" "$work/locked.txt" >"$work/wanted.txt"
python -m venv "$venv"
install="$work/tools/bin/uv pip install --no-cache --no-deps --compile-bytecode --python $venv"
$install -r "$work/wanted.txt"
if [ "$2" = cpu ]; then
  index="--torch-backend cpu"
  [ -n "${TORCH_WHEELS:-}" ] && index="--no-index --find-links $TORCH_WHEELS"
  # shellcheck disable=SC2086
  $install $index "$(grep -Eo '^torch==[0-9.]+' "$work/locked.txt")"
fi
# PyTorch's own tests and C++ headers.
rm -rf "$venv"/lib/python*/site-packages/torch/test "$venv"/lib/python*/site-packages/torch/include
