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

# A later fmt, which the library cannot link with. It accepts a request for any older release, as the real one does.
install_later_fmt() {
  mkdir -p later/lib/{cmake/fmt,pkgconfig}
  printf 'Name: fmt\nDescription: later\nVersion: 99.0.0\n' >later/lib/pkgconfig/fmt.pc
  echo 'message(FATAL_ERROR "Kroton has accepted fmt 99")' >later/lib/cmake/fmt/fmt-config.cmake
  cat >later.cmake <<'END'
include(CMakePackageConfigHelpers)
write_basic_package_version_file(later/lib/cmake/fmt/fmt-config-version.cmake VERSION 99.0.0 COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
END
  cmake -P later.cmake
}

case $way in
  find_package)
    install_and_move
    install_later_fmt
    configure_as_user "$here" -DCMAKE_PREFIX_PATH="$scratch/later;$scratch/moved"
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
    install_later_fmt
    PKG_CONFIG_PATH=$(dirname "$(find moved -name kroton.pc)"):${PKG_CONFIG_PATH:-}
    export PKG_CONFIG_PATH
    if PKG_CONFIG_PATH=later/lib/pkgconfig:$PKG_CONFIG_PATH pkg-config --static --libs kroton; then exit 1; fi
    read -ra flags <<<"${CXXFLAGS:-} $(pkg-config --cflags --libs kroton)"
    "${CXX:-c++}" -std=c++20 rosenbrock.cpp "${flags[@]}" -o rosenbrock
    LD_LIBRARY_PATH=$(pkg-config --variable=libdir kroton):$(pkg-config --variable=libdir fmt) descends ./rosenbrock
    ;;
  deb)
    cpack --config "$build/CPackConfig.cmake"
    dpkg-deb --field libkroton-dev_*.deb Depends | grep -E 'libfmt-dev \(>= [0-9.]+\), libfmt-dev \(<< [0-9]+\), .*libllvm[0-9]'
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
