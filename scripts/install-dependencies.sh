#!/bin/sh
# install-dependencies.sh TOOLS auto|cpu|cuda [FLAG...]: `uv sync` with PyTorch's CPU or CUDA build.
# TOOLS is an environment with uv and pip. `auto` takes the CUDA build where there is a GPU.
set -eu
uv=$1/bin/uv pip=$1/bin/pip wanted=$2
shift 2
venv=${UV_PROJECT_ENVIRONMENT:-.venv}
case $wanted in
  auto) nvidia-smi -L >/dev/null 2>&1 && build=cuda || build=cpu ;;
  cpu | cuda) build=$wanted ;;
  *) echo "TORCH is \"$wanted\"; use auto, cpu or cuda." >&2; exit 2 ;;
esac

# Outside Linux the locked build has no CUDA.
if [ "$build" = cpu ] && [ "$(uname)" = Linux ]; then
  torch=torch==$(sed -n '/^name = "torch"$/{n;s/version = "\(.*\)"/\1/p}' uv.lock)+cpu
  cuda=$(sed -En 's/^name = "(torch|triton|nvidia-.*|cuda-.*)"$/--no-install-package \1/p' uv.lock)
  # shellcheck disable=SC2086
  "$uv" sync --locked --inexact $cuda "$@"
  install="$pip --python $venv/bin/python install --quiet --no-deps --no-compile"
  # First from wherever pip is set up to look, such as a mirror.
  if $install "$torch" 2>/dev/null || $install --index-url https://download.pytorch.org/whl/cpu "$torch"; then
    # C++ headers and tools, and the largest libraries' own tests.
    cd "$venv"/lib/python*/site-packages
    rm -rf torch/test torch/include torch/bin/test_* torch/bin/*Test torch/bin/protoc*
    find matplotlib networkx pandas scipy sklearn sympy -type d -name tests -prune -exec rm -r {} +
    exit
  fi
  echo "$torch cannot be had. If you have its wheel, name the folder in PIP_FIND_LINKS." >&2
  [ "$wanted" = auto ] || exit 1
  echo "Installing the CUDA build, which is 4 GB larger and also runs on a CPU." >&2
fi
# uv takes a CPU build for the locked version.
! "$uv" pip show --python "$venv" torch 2>/dev/null | grep -q +cpu || set -- --reinstall-package torch "$@"
"$uv" sync --locked --inexact "$@"
