# For each package: its target, its GitHub repository and tag, its Debian package, and the SHA-256
# of the tag's archive.
set(ropekit_xsimd xsimd xtensor-stack/xsimd 14.3.0 libxsimd-dev
    b3d50e7a73fbf4642ceef30131c93414901d69eee41c2a5302db650b03e2c792)
set(ropekit_nlohmann_json nlohmann_json::nlohmann_json nlohmann/json v3.12.0 nlohmann-json3-dev
    4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187)
set(ropekit_Eigen3 Eigen3::Eigen eigen-mirror/eigen 3.4.0 libeigen3-dev
    8586084f71f9bde545ee7fa6d00288b264a2b7ac3607b974e54d13e7162c1c72)
set(ropekit_CLI11 CLI11::CLI11 CLIUtils/CLI11 v2.4.2 libcli11-dev
    f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a)
set(ropekit_Catch2 Catch2::Catch2 catchorg/Catch2 v2.13.10 catch2
    d54a712b7b1d7708bc7a819a8e6e47b2fde9536f487b89ccbca295072a7d9943)
set(ropekit_benchmark benchmark::benchmark google/benchmark v1.8.5 libbenchmark-dev
    d26789a2b46d8808a48a4556ee58ccc7c497fcd4c0af9b90197674a81e04798a)

# Takes the parent project's target if there is one, else an installed package. Only with
# ROPEKIT_GET_DEPENDENCIES does it go to the network.
function(ropekit_find package)
  list(POP_FRONT ropekit_${package} target repository tag debian_package sha256)
  if(TARGET ${target} OR TARGET ${package}::${package})
    return()
  endif()
  set(prefix "${PROJECT_BINARY_DIR}/deps")
  if(ROPEKIT_GET_DEPENDENCIES)
    list(APPEND CMAKE_PREFIX_PATH "${prefix}/usr")
  endif()
  find_package(${package} CONFIG QUIET)
  if(NOT ${package}_FOUND AND ROPEKIT_GET_DEPENDENCIES)
    include("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/get_dependency.cmake")
    ropekit_get_dependency("${prefix}" ${package} ${repository} ${tag} ${debian_package} ${sha256})
    find_package(${package} CONFIG REQUIRED)
  endif()
  set(${package}_VERSION "${${package}_VERSION}" PARENT_SCOPE)
  if(NOT ${package}_FOUND AND "REQUIRED" IN_LIST ARGN)
    message(FATAL_ERROR "ropekit needs ${package}. Install it (on Debian: ${debian_package}), add "
                        "it to CMAKE_PREFIX_PATH, or pass -DROPEKIT_GET_DEPENDENCIES=ON.")
  endif()
endfunction()
