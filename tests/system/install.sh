#!/usr/bin/env bash
# install.sh BUILD MPIEXEC: installs a build outside the checkout, moves it, and uses it as a user would.
set -euo pipefail
build=$(realpath "$1") mpiexec=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
read -ra cc <<<"${CC:-cc}"

cmake --install "$build" --prefix "$work/first" >/dev/null
mv first moved
library=$(find "$work/moved" -name libtikho.so)
examples=$work/moved/share/doc/tikho/examples

echo "The library exports what its header declares, and needs no file-format library"
diff <(nm -D --defined-only --format=just-symbols "$library" | sort) \
  <(sed -n 's/^TIKHO_API [^(]*\(tikho_[a-z_]*\)(.*/\1/p' moved/include/tikho*.h | sort)
if readelf -d "$library" | grep -E 'NEEDED.*(hdf5|matio|zip|jansson)'; then exit 1; fi

echo "The plain header needs no other package's, in C and in C++"
for language in c c++; do "${cc[@]}" -fsyntax-only -Wall -Wextra -Werror -x $language moved/include/tikho_plain.h; done

echo "The program and its manual page"
"$mpiexec" -n 2 moved/bin/tikho solve --problem tomo --size 16 --quiet --out run
test -s run/report.html
grep -q '^\.TH' moved/share/man/man1/tikho.1

recovers_the_truth() {
  "$mpiexec" -n "$@" | tee /dev/stderr | awk '/relative error/ { good = $NF < 0.05 } END { exit !good }'
}

echo "The examples, through the CMake package"
cmake -S "$examples" -B examples -DCMAKE_PREFIX_PATH="$work/moved" -DCMAKE_C_FLAGS='-Wall -Wextra -Werror' >/dev/null
cmake --build examples >/dev/null
recovers_the_truth 3 examples/shell_matrix
recovers_the_truth 4 examples/scalapack_caller
recovers_the_truth 2 examples/gauss_newton
recovers_the_truth 1 examples/plain_arrays
if [[ -e moved/include/tikho.mod ]]; then recovers_the_truth 3 examples/deblur; fi

echo "An example, through pkg-config"
read -ra flags < <(PKG_CONFIG_PATH=${library%/*}/pkgconfig pkg-config --cflags --libs tikho)
"${cc[@]}" "$examples/shell_matrix.c" -o shell_matrix "${flags[@]}"
recovers_the_truth 1 ./shell_matrix
