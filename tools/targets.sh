# shellcheck shell=bash
# Sourced by the wheel tools: what each architecture takes to build for, and to run.

source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"

# Sets ARCH, TRIPLE, QEMU, and PLAIN_CPU: one without our SIMD, if there is such. For a foreign
# architecture it also sets SYSROOT.
choose_target() {
  ARCH=${1:-} SYSROOT='' PLAIN_CPU=''
  case $ARCH in
    x86_64) DEBIAN=amd64 TRIPLE=x86_64-linux-gnu QEMU=qemu-x86_64 CPU=max PLAIN_CPU=Nehalem ;;
    aarch64) DEBIAN=arm64 TRIPLE=aarch64-linux-gnu QEMU=qemu-aarch64 CPU=cortex-a53 ;;
    armv7l)
      DEBIAN=armhf TRIPLE=arm-linux-gnueabihf QEMU=qemu-arm CPU=cortex-a7
      PLAIN_CPU=cortex-a7,neon=off
      ;;
    *)
      echo "usage: $0 x86_64|aarch64|armv7l" >&2
      exit 2
      ;;
  esac
  VERSION=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_python_version())')
  ABI=cp${VERSION/./}$("$PYTHON" -c 'import sys; print(sys.abiflags)')
  [[ $ARCH == "$(uname -m)" ]] || SYSROOT=$ROOT/build/sysroot-$ARCH
}

# Unpacks the target's Debian packages into SYSROOT: libraries to link, and a Python to test with.
need_sysroot() {
  local packages=(libc6-dev "${LIBRARIES[@]}" "python$VERSION" "libpython$VERSION-dev"
    python3-{numpy,pil,rich,h5py,zarr,pytest})
  need_packages "g++-${TRIPLE/_/-}"
  packages+=("libstdc++-$("$TRIPLE-g++" -dumpversion)-dev")
  [[ $(cat "$SYSROOT/.packages" 2>/dev/null) != "${packages[*]}" ]] || return 0

  step "Unpacking a system for $ARCH"
  local apt=$SYSROOT.apt file
  rm -rf "$apt"
  mkdir -p "$apt"/{lists,archives}/partial
  touch "$apt/status"
  local options=(-qq -o "APT::Architecture=$DEBIAN" -o "APT::Architectures=$DEBIAN"
    -o "Dir::State=$apt" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt"
    -o "APT::Sandbox::User=$(id -un)")
  apt-get "${options[@]}" update >&2
  if ! apt-get "${options[@]}" install -y --download-only --no-install-recommends "${packages[@]}" >&2
  then
    echo "Cross builds need PYTHON to have the version that this Debian has for $ARCH." >&2
    exit 1
  fi
  rm -rf "$SYSROOT"
  mkdir "$SYSROOT"
  printf '%s\0' "$apt"/archives/*.deb | xargs -0 -P "$(nproc)" -I{} dpkg --extract {} "$SYSROOT"
  rm -r "$apt"
  # No package's scripts have run, and its links point out of the sysroot.
  while IFS= read -r -d '' file; do
    ln -sfnr "$SYSROOT$(readlink "$file")" "$file"
  done < <(find "$SYSROOT" -type l -lname '/*' -print0)
  ln -sfr "$SYSROOT/usr/lib/$TRIPLE"/{blas,lapack}/*.so.3 "$SYSROOT/usr/lib/$TRIPLE/"
  echo "${packages[*]}" >"$SYSROOT/.packages"
}

# Makes a virtual environment of PYTHON, which has nothing in it, not even pip.
new_venv() {
  rm -rf "$1"
  "$PYTHON" -m venv --without-pip "$1"
}
