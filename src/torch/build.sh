#!/bin/sh
# What `trimtab build-torch` runs: build.sh TRIMTAB_VERSION LIBTORCH OUTPUT_FOLDER
# It needs only a C++ compiler. libtorch's own CMake package would ask for a CUDA toolkit.
set -euf
trimtab_version=$1
libtorch=$2
output=$3
sources=$(dirname "$0")/..
compiler=${CXX:-c++}

fail() {
  status=$1
  shift
  printf 'trimtab: %s\n' "$*" >&2
  exit "$status"
}

if [ ! -d "$libtorch" ]; then
  python=$libtorch
  case ${python##*/} in
    python*) command -v "$python" >/dev/null || fail 2 "there is no interpreter '$python'" ;;
    *) fail 2 "'$python' is neither a folder nor a Python interpreter" ;;
  esac
  libtorch=$("$python" -c '
import importlib.util, os
spec = importlib.util.find_spec("torch")
print(os.path.dirname(spec.origin) if spec and spec.origin else "")') || libtorch=
  [ -n "$libtorch" ] || fail 2 "PyTorch is not installed for '$python'"
fi
# A bare name could be taken for one of the compiler's options.
case $libtorch in /*) ;; *) libtorch=./$libtorch ;; esac

for file in lib/libtorch_cpu.so lib/libc10.so include/ATen/TensorIterator.h; do
  [ -f "$libtorch/$file" ] ||
    fail 2 "'$libtorch' has no $file; name a libtorch folder that has both include/ and lib/"
done

version_part() {
  sed -n "s/^#define TORCH_VERSION_$1 \([0-9][0-9]*\)\$/\1/p" \
    "$libtorch/include/torch/headeronly/version.h" 2>/dev/null || true
}
major=$(version_part MAJOR)
minor=$(version_part MINOR)
if [ $((${major:-0} * 1000 + ${minor:-0})) -lt 2010 ]; then
  fail 2 "the libtorch in '$libtorch' is older than 2.10, the first that Trimtab can attach to"
fi
adapter=$output/libtrimtab_torch-$major.$minor.$(version_part PATCH).so

command -v "${compiler%% *}" >/dev/null ||
  fail 127 "there is no C++ compiler '$compiler'; install g++, or set CXX"
# A running program may have the old file mapped, so the new one takes its place by renaming.
partial=$adapter.$$.partial
if ! { mkdir -p "$output" && true >"$partial"; } 2>/dev/null; then
  fail 2 "cannot write to '$output'; use --output, and add that folder to LD_LIBRARY_PATH"
fi
trap 'rm -f "$partial"' EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

# It gets no search path for libtorch: it is to use the one that the program has loaded.
# shellcheck disable=SC2086  # These variables are meant to split into words.
$compiler -std=c++20 -O2 -DNDEBUG -fPIC -fvisibility=hidden -fvisibility-inlines-hidden \
  "-DTRIMTAB_VERSION=\"$trimtab_version\"" -iquote "$sources" -isystem "$libtorch/include" \
  ${CXXFLAGS:-} "$sources/torch/adapter.cpp" -shared -o "$partial" \
  -L"$libtorch/lib" -ltorch_cpu -lc10 -Wl,--no-undefined,-z,now,-z,nodelete ||
  fail 125 "the adapter does not build against libtorch $major.$minor with '$compiler'"
mv -f "$partial" "$adapter"
printf '%s\n' "$adapter"
