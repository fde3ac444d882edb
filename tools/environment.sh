# shellcheck shell=bash
# Sourced by the other tools: sets up system packages, the virtual environment, and the build.

set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=${TURBOLOADER_VENV:-$ROOT/.venv}
PYTHON=${PYTHON:-python3}
LIBRARIES=(libjpeg-dev zlib1g-dev libwebp-dev libdeflate-dev libzstd-dev liblz4-dev libblosc-dev)

# Every build goes through ccache, and shares its objects with those in other folders and clones.
if [[ -z ${CMAKE_CXX_COMPILER_LAUNCHER+set} ]] && { command -v ccache || command -v apt-get; } >/dev/null; then
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$ROOT CCACHE_NOHASHDIR=true
  export CCACHE_SLOPPINESS=pch_defines,time_macros # Precompiled headers need these.
fi

step() { printf '\n== %s\n' "$*" >&2; }

# Installs those of the given Debian packages that are missing, or says how to.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "Without apt, make sure that you have the equivalents of: $*" >&2
    return
  fi
  local missing=() package as_root=()
  for package in "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! sudo -n true 2>/dev/null; then
      printf 'Some system packages are missing. Run this, and then try again:\n\n' >&2
      printf '  sudo apt-get update && sudo apt-get install --no-install-recommends %s\n' \
        "${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo -n)
  fi
  step "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# Installs packages from conda-forge into build/conda/$1.
need_conda() {
  local prefix=$ROOT/build/conda/$1
  [[ ! -d $prefix/bin ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "This needs micromamba, to install from conda-forge: ${*:2}" >&2
    return 1
  fi
  step "Installing ${*:2}"
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "${@:2}" >&2
}

# Lets CMake find the headers of the FFmpeg that the package av brings. Builds work without them.
need_ffmpeg_headers() {
  need_conda ffmpeg --no-deps ffmpeg=8 || [[ -z ${CI:-} ]]
  export FFMPEG_INCLUDE_DIR=$ROOT/build/conda/ffmpeg/include
}

# Installs the tools for `bench`, `test` or `wheel`: the first argument. The rest are further system
# packages.
install_tools() {
  local requirements=$ROOT/tools/requirements-$1.txt stamp=$VENV/.installed-$1
  local packages=(g++ ccache "${LIBRARIES[@]}" "${@:2}")
  "$PYTHON" -c 'import ensurepip' 2>/dev/null || packages+=(python3-venv)
  "$PYTHON" -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' \
    2>/dev/null || packages+=(python3-dev)
  need_packages "${packages[@]}"
  need_ffmpeg_headers

  [[ -x $VENV/bin/pip ]] || "$PYTHON" -m venv "$VENV"
  export PATH=$VENV/bin:$PATH
  if ! cat "$ROOT"/tools/requirements-*.txt | cmp -s - "$stamp"; then
    step "Installing Python packages into $VENV (with torch, this takes a few minutes)"
    pip install --quiet -r "$requirements" >&2
    cat "$ROOT"/tools/requirements-*.txt >"$stamp"
  fi
}

# The same, and then builds turboloader into that environment. For `test`, the C++ tests are part of
# that build. Warnings fail only in CI, whose compiler is known.
set_up() {
  local options=("-Ccmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=${CI:-false}")
  if [[ $1 == test ]]; then
    options+=(-Ccmake.define.TURBOLOADER_TESTS=ON)
    set -- "$@" doctest-dev libcurl4-openssl-dev
  fi
  install_tools "$@"
  step "Building turboloader"
  CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) pip install --quiet --no-build-isolation \
    -Cbuild-dir=build/python "${options[@]}" --editable "$ROOT" >&2
}
