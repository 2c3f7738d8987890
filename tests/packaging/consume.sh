#!/usr/bin/env bash
# usage: consume.sh ROUTE BUILD_FOLDER
# Builds and runs a small engine in a folder outside the checkout. CXX and CMAKE_PREFIX_PATH apply.
set -euo pipefail
route=$1
build=$2
source=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

only_xsimd=(--no-warn-unused-cli -DCMAKE_DISABLE_FIND_PACKAGE_{nlohmann_json,Eigen3,Catch2}"=ON")

start() {
  cp -r "$source/tests/packaging/$1" engine
  cp "$source"/docs/examples/*.c* "$source/tools/demo/config.json" engine
}
copy_source() {
  mkdir "$1"
  cp -r "$source"/{CMakeLists.txt,LICENSE,cmake,include,src,tools} "$1"
}
install_and_move() {
  cmake --install "$build" --prefix "$work/installed"
  mv installed moved
}
make_engine() {
  cmake -S engine -B out "$@"
  cmake --build out --parallel 2
}
expect() {
  local text=$1 output
  shift
  output=$("$@")
  [[ $output == *"$text"* ]] || { echo "error: expected $text, got $output" && exit 1; }
}
link_by_pkg_config() {
  local folder
  folder=$(dirname "$(find moved -name ropekit-c.pc)")
  read -ra flags < <(PKG_CONFIG_PATH=$folder pkg-config --cflags --libs "$@" ropekit-c)
  cc engine/from_c.c "${flags[@]}" -o by_pkg_config
}
quickstart() { expect "-1.03511" out/engine; }

# The sine of 1e6 times the slowest frequency, 500000^(-126/128) / factor.
edit_the_config() {
  expect 0.3021 out/engine
  sed -i 's/"factor": 8.0/"factor": 4.0/' engine/config.json
  cmake --build out
  expect 0.5760 out/engine
  sed -i 's/"factor": 4.0/"factor": "four"/' engine/config.json
  if cmake --build out >log 2>&1; then echo "error: a bad config was built" && exit 1; fi
  expect 'rope_scaling.factor is "four"' cat log
}

case $route in
  subdirectory)
    start subdirectory
    copy_source engine/ropekit
    make_engine "${only_xsimd[@]}"
    quickstart
    ;;
  fetch_content)
    start fetch_content
    copy_source upstream
    git -C upstream init -q -b main
    git -C upstream add .
    git -C upstream -c user.name=test -c user.email=test@example.invalid commit -qm test
    make_engine "${only_xsimd[@]}" -DROPEKIT_URL="file://$work/upstream"
    quickstart
    ;;
  installed)
    start installed
    install_and_move
    make_engine "${only_xsimd[@]}" -Dropekit_ROOT="$work/moved"
    quickstart
    ;;
  cpack)
    start installed
    cpack --config "$build/CPackConfig.cmake" -B packed
    mkdir unpacked
    tar -xf packed/ropekit-*.tar.gz -C unpacked --strip-components 1
    make_engine "${only_xsimd[@]}" -Dropekit_ROOT="$work/unpacked"
    quickstart
    ;;
  pkg_config)
    install_and_move
    export PKG_CONFIG_PATH=$work/moved/share/pkgconfig:${PKG_CONFIG_PATH:-}
    read -ra flags < <(pkg-config --cflags 'ropekit >= 0.1')
    mkdir out
    "${CXX:-c++}" -std=c++20 "${flags[@]}" "$source/docs/examples/quickstart.cpp" -o out/engine
    quickstart
    ;;
  compiled)
    start compiled
    install_and_move
    make_engine -Dropekit_ROOT="$work/moved"
    expect "rotated with" out/engine
    expect 0.5403 out/c_engine engine
    out/cpp17_engine
    out/extras
    ;;
  guide)
    start guide
    install_and_move
    make_engine "${only_xsimd[@]}" -Dropekit_ROOT="$work/moved"
    expect "0.035 0.468" out/attention engine
    ;;
  c_static)
    start from_c
    install_and_move
    make_engine "${only_xsimd[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON -Dropekit_ROOT="$work/moved"
    expect 0.5403 out/engine engine
    link_by_pkg_config --static
    expect 0.5403 ./by_pkg_config engine
    ;;
  c_shared)
    # As a subproject without JSON, then from what that installs.
    start from_c
    copy_source engine/ropekit
    make_engine "${only_xsimd[@]}" -DBUILD_SHARED_LIBS=ON -DCMAKE_BUILD_TYPE=None -DROPEKIT_INSTALL=ON
    gguf=$source/tests/read/gguf/files/llama.gguf
    expect "2 layers" out/layers "$gguf"
    expect "without nlohmann_json" out/layers engine
    build=out install_and_move
    rm -r out engine/ropekit
    make_engine "${only_xsimd[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON -Dropekit_ROOT="$work/moved"
    expect "2 layers" out/layers "$gguf"
    expect libropekit_c.so.1 ldd out/engine
    link_by_pkg_config
    ;;
  cuda)
    start cuda
    install_and_move
    make_engine "${only_xsimd[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON -Dropekit_ROOT="$work/moved" \
      -DCMAKE_CUDA_ARCHITECTURES=80
    out/engine || [[ $? -eq 77 ]]
    ;;
  embedded_installed)
    start embedded
    install_and_move
    make_engine "${only_xsimd[@]}" -Dropekit_ROOT="$work/moved"
    edit_the_config
    ;;
  embedded_subdirectory)
    start embedded
    copy_source engine/ropekit
    make_engine --no-warn-unused-cli -DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON
    edit_the_config
    ;;
  *) echo "error: no route named $route" && exit 2 ;;
esac
