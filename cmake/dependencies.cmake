# For each package: its target, its Debian packages, the path of its source archive on GitHub, and
# that archive's SHA-256.
set(ropekit_xsimd xsimd libxsimd-dev
    xtensor-stack/xsimd/archive/refs/tags/14.3.0.tar.gz
    b3d50e7a73fbf4642ceef30131c93414901d69eee41c2a5302db650b03e2c792)
set(ropekit_nlohmann_json nlohmann_json::nlohmann_json nlohmann-json3-dev
    nlohmann/json/archive/refs/tags/v3.12.0.tar.gz
    4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187)
set(ropekit_Eigen3 Eigen3::Eigen libeigen3-dev
    eigen-mirror/eigen/archive/refs/tags/3.4.0.tar.gz
    8586084f71f9bde545ee7fa6d00288b264a2b7ac3607b974e54d13e7162c1c72)
set(ropekit_CLI11 CLI11::CLI11 libcli11-dev
    CLIUtils/CLI11/archive/refs/tags/v2.4.2.tar.gz
    f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a)
set(ropekit_fmt fmt::fmt-header-only libfmt-dev
    fmtlib/fmt/archive/12.2.0.tar.gz
    8b852bb5aa6e7d8564f9e81394055395dd1d1936d38dfd3a17792a02bebd7af0)
set(ropekit_minizip ropekit::minizip libminizip-dev,zlib1g-dev
    madler/zlib/releases/download/v1.3.2/zlib-1.3.2.tar.gz
    bb329a0a2cd0274d05519d61c667c062e06990d72e125ee2dfa8de64f0119d16)
set(ropekit_Catch2 Catch2::Catch2 catch2
    catchorg/Catch2/archive/refs/tags/v2.13.10.tar.gz
    d54a712b7b1d7708bc7a819a8e6e47b2fde9536f487b89ccbca295072a7d9943)
set(ropekit_benchmark benchmark::benchmark libbenchmark-dev
    google/benchmark/archive/refs/tags/v1.8.5.tar.gz
    d26789a2b46d8808a48a4556ee58ccc7c497fcd4c0af9b90197674a81e04798a)

# Static libraries only, so that the installed command needs no other package. Debian has no CMake
# package for them. To use other copies, set the two variables below to their files.
function(ropekit_find_minizip)
  find_library(ROPEKIT_MINIZIP_LIBRARY libminizip.a)
  find_library(ROPEKIT_ZLIB_LIBRARY libz.a)
  if(NOT ROPEKIT_MINIZIP_LIBRARY OR NOT ROPEKIT_ZLIB_LIBRARY)
    return()
  endif()
  # The headers must be the library's own, since libzip and minizip-ng use the same names.
  foreach(name IN ITEMS MINIZIP ZLIB)
    get_filename_component(folder "${ROPEKIT_${name}_LIBRARY}" DIRECTORY)
    set(beside_${name} "${folder}/../include" "${folder}/../../include")
  endforeach()
  find_path(ROPEKIT_MINIZIP_INCLUDE unzip.h PATHS ${beside_MINIZIP} PATH_SUFFIXES minizip
            NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  find_path(ROPEKIT_ZLIB_INCLUDE zlib.h PATHS ${beside_ZLIB} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  if(ROPEKIT_MINIZIP_INCLUDE AND ROPEKIT_ZLIB_INCLUDE)
    add_library(ropekit::minizip INTERFACE IMPORTED)
    target_include_directories(ropekit::minizip INTERFACE "${ROPEKIT_MINIZIP_INCLUDE}"
                                                          "${ROPEKIT_ZLIB_INCLUDE}")
    target_link_libraries(ropekit::minizip INTERFACE "${ROPEKIT_MINIZIP_LIBRARY}"
                                                     "${ROPEKIT_ZLIB_LIBRARY}")
    set(minizip_FOUND ON PARENT_SCOPE)
  endif()
endfunction()

macro(ropekit_find_installed package)
  if("${package}" STREQUAL "minizip")
    ropekit_find_minizip()
  else()
    find_package(${package} CONFIG QUIET)
  endif()
endmacro()

function(ropekit_advice variable package)
  list(GET ropekit_${package} 1 debian_packages)
  string(REPLACE "," " and " debian_packages "${debian_packages}")
  string(REPLACE minizip "minizip and zlib as static libraries" needed ${package})
  string(CONCAT advice "ropekit needs ${needed}. Install that (on Debian: ${debian_packages}), add "
                "it to CMAKE_PREFIX_PATH, or pass -DROPEKIT_GET_DEPENDENCIES=ON.")
  set(${variable} "${advice}" PARENT_SCOPE)
endfunction()

# Takes the parent project's target if there is one, else an installed package. Only with
# ROPEKIT_GET_DEPENDENCIES does it go to the network.
function(ropekit_find package)
  list(GET ropekit_${package} 0 target)
  if(TARGET ${target} OR TARGET ${package}::${package})
    return()
  endif()
  set(prefix "${PROJECT_BINARY_DIR}/deps")
  if(ROPEKIT_GET_DEPENDENCIES)
    list(APPEND CMAKE_PREFIX_PATH "${prefix}/usr")
  endif()
  set(${package}_FOUND OFF)
  ropekit_find_installed(${package})
  if(NOT ${package}_FOUND AND ROPEKIT_GET_DEPENDENCIES AND NOT CMAKE_DISABLE_FIND_PACKAGE_${package})
    include("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/get_dependency.cmake")
    list(SUBLIST ropekit_${package} 1 3 sources)
    ropekit_get_dependency("${prefix}" ${package} ${sources})
    ropekit_find_installed(${package})
    if(NOT ${package}_FOUND)
      message(FATAL_ERROR "${package} was put into ${prefix}/usr, but CMake does not find it there.")
    endif()
  endif()
  set(${package}_VERSION "${${package}_VERSION}" PARENT_SCOPE)
  if(NOT ${package}_FOUND AND "REQUIRED" IN_LIST ARGN)
    ropekit_advice(advice ${package})
    message(FATAL_ERROR "${advice}")
  endif()
endfunction()

# Links a package of the command line. A cross build seldom has these, and may want only the
# kernels, so there a missing one fails only when `target` is built.
function(ropekit_link_package target package)
  if(CMAKE_CROSSCOMPILING)
    ropekit_find(${package})
  else()
    ropekit_find(${package} REQUIRED)
  endif()
  list(GET ropekit_${package} 0 library)
  if(TARGET ${library})
    target_link_libraries(${target} PRIVATE ${library})
    return()
  endif()
  if(NOT TARGET ropekit_missing_${package})
    ropekit_advice(advice ${package})
    message(STATUS "ropekit: without ${package}, the command line and its formats cannot be built")
    add_custom_target(ropekit_missing_${package} COMMAND "${CMAKE_COMMAND}" -E echo "${advice}"
                      COMMAND "${CMAKE_COMMAND}" -E false VERBATIM)
  endif()
  add_dependencies(${target} ropekit_missing_${package})
endfunction()
