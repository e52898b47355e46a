#!/usr/bin/env bash
# check.sh WAY BUILD_DIR [CMAKE_OPTION...]
# Builds and runs a user's program in an empty folder, with Kroton brought in one way:
#   find_package, pkg-config   installed, and then moved
#   deb                        packaged, and unpacked
#   subproject                 this source tree, which is only configured
#   fetch                      the last commit, through FetchContent, which builds the library anew
# The compiler and its flags are $CXX and $CXXFLAGS.
set -euo pipefail
way=$1 build=$(realpath "$2") options=("${@:3}")
here=$(realpath "$(dirname "$0")")
root=$(realpath "$here/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# first_sample LANGUAGE PAGE
first_sample() { awk -v fence="\`\`\`$1" '/^```$/ && inside { exit } inside; $0 == fence { inside = 1 }' "$root/$2"; }
first_sample cpp README.md >rosenbrock.cpp
first_sample cmake README.md >README.cmake
first_sample cmake docs/export.md >export.cmake
first_sample cmake docs/mpi.md >mpi.cmake
descends() { "$1" | grep -E '^\[1\.008[0-9]*, 1\.016[0-9]*\]$'; }

install_and_move() {
  cmake --install "$build" --prefix installed
  mv installed moved
}

configure_as_user() {
  cmake -S "$1" -B build -DSAMPLES="$scratch" "${options[@]}" "${@:2}"
}

case $way in
  find_package)
    install_and_move
    configure_as_user "$here" -DCMAKE_PREFIX_PATH="$scratch/moved"
    cmake --build build
    descends build/my_program
    build/api_tour
    build/with_eigen
    build/my_game
    if [[ -e $build/libkroton-mpi.a || -e $build/libkroton-mpi.so ]]; then LSAN_OPTIONS=detect_leaks=0 build/train; fi
    # The core never links MPI.
    if ldd build/api_tour | grep libmpi; then exit 1; fi
    ;;
  pkg-config)
    install_and_move
    PKG_CONFIG_PATH=$(dirname "$(find moved -name kroton.pc)")
    export PKG_CONFIG_PATH
    read -ra flags <<<"${CXXFLAGS:-} $(pkg-config --cflags --libs kroton)"
    "${CXX:-c++}" -std=c++20 rosenbrock.cpp "${flags[@]}" -o rosenbrock
    LD_LIBRARY_PATH=$(pkg-config --variable=libdir kroton) descends ./rosenbrock
    ;;
  deb)
    cpack --config "$build/CPackConfig.cmake"
    dpkg-deb --field libkroton-dev_*.deb Depends | grep 'libfmt-dev, libllvm[0-9]'
    dpkg-deb --extract libkroton-dev_*.deb unpacked
    configure_as_user "$here" -DCMAKE_PREFIX_PATH="$scratch/unpacked/usr"
    cmake --build build --target my_program
    descends build/my_program
    ;;
  subproject)
    configure_as_user "$here/subproject" -DKROTON_URL=unused -DKROTON_TAG=unused -DFETCHCONTENT_SOURCE_DIR_KROTON="$root"
    ;;
  fetch)
    configure_as_user "$here/subproject" -DKROTON_URL="file://$root" -DKROTON_TAG="$(git -C "$root" rev-parse HEAD)"
    cmake --build build --parallel "$(nproc)"
    descends build/rosenbrock
    ;;
  *)
    echo "There is no way called $way" >&2
    exit 2
    ;;
esac
