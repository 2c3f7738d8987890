# Puts a dependency under PREFIX/usr. Needs no root, and changes nothing outside PREFIX.
include_guard(GLOBAL)

set(ROPEKIT_UPSTREAM "https://github.com" CACHE STRING "Where source archives come from")

function(ropekit_run)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log
                  TIMEOUT 600)
  if(failed)
    list(JOIN ARGN " " command)
    message(FATAL_ERROR "Could not get a dependency. `${command}` gave ${failed}:\n${log}")
  endif()
endfunction()

function(ropekit_install_archive prefix package archive)
  set(work "${prefix}/source/${package}")
  file(REMOVE_RECURSE "${work}")
  file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${work}")
  file(GLOB source "${work}/*")
  ropekit_run("${CMAKE_COMMAND}" -S "${source}" -B "${work}/build" -G "${CMAKE_GENERATOR}"
              "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}"
              "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}" "-DCMAKE_INSTALL_PREFIX=${prefix}/usr"
              -DCMAKE_BUILD_TYPE=Release -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -DBUILD_TESTING=OFF
              -DJSON_BuildTests=OFF -DEIGEN_BUILD_DOC=OFF -DBENCHMARK_ENABLE_TESTING=OFF
              -DBENCHMARK_ENABLE_WERROR=OFF -DCLI11_BUILD_TESTS=OFF -DCLI11_BUILD_EXAMPLES=OFF
              -DCLI11_BUILD_DOCS=OFF -DFMT_TEST=OFF -DFMT_DOC=OFF -DFMT_MODULE=OFF
              -DZLIB_BUILD_MINIZIP=ON -DZLIB_BUILD_SHARED=OFF -DZLIB_BUILD_TESTING=OFF
              -DMINIZIP_BUILD_SHARED=OFF -DMINIZIP_BUILD_STATIC=ON -DMINIZIP_BUILD_TESTING=OFF
              -DMINIZIP_INSTALL=ON -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_INSTALL_LIBDIR=lib)
  ropekit_run("${CMAKE_COMMAND}" --build "${work}/build" --target install --config Release)
endfunction()

function(ropekit_unpack_debian prefix name)
  find_program(ROPEKIT_APT_GET apt-get)
  if(NOT ROPEKIT_APT_GET)
    message(FATAL_ERROR "${ROPEKIT_UPSTREAM} cannot be reached and there is no apt-get. Install "
                        "your system's equivalent of ${name}.")
  endif()
  # Package lists of its own: the system's may be missing or stale, and need root to update.
  set(apt -q -o "Dir::State::Lists=${prefix}/apt/lists" -o "Dir::Cache=${prefix}/apt/cache"
          -o Acquire::Retries=1 -o Acquire::http::Timeout=20 -o Acquire::Languages=none)
  file(MAKE_DIRECTORY "${prefix}/apt/lists/partial" "${prefix}/apt/cache/archives/partial")
  get_property(updated GLOBAL PROPERTY ropekit_apt_updated)
  if(NOT updated)
    # One dead source fails the update; the download then says whether that matters.
    execute_process(COMMAND "${ROPEKIT_APT_GET}" ${apt} update OUTPUT_QUIET TIMEOUT 180)
    set_property(GLOBAL PROPERTY ropekit_apt_updated ON)
  endif()
  # A -dev package's shared library is in another, whose name differs between releases.
  string(REGEX REPLACE "-dev$" "" stem "${name}")
  execute_process(COMMAND apt-cache ${apt} depends --important ${name} OUTPUT_VARIABLE depends
                  ERROR_QUIET)
  string(REGEX MATCHALL "${stem}[0-9][-+.a-z0-9]*" libraries "${depends}")
  set(downloads "${prefix}/apt/${name}")
  file(MAKE_DIRECTORY "${downloads}")
  ropekit_run("${CMAKE_COMMAND}" -E chdir "${downloads}" "${ROPEKIT_APT_GET}" ${apt} download
              ${name} ${libraries})
  file(GLOB archives "${downloads}/*.deb")
  foreach(archive IN LISTS archives)
    ropekit_run(dpkg-deb --extract "${archive}" "${prefix}")
  endforeach()
endfunction()

function(ropekit_get_dependency prefix package debian_packages archive_path sha256)
  get_property(offline GLOBAL PROPERTY ropekit_offline)
  if(NOT offline)
    set(archive "${prefix}/source/${package}.tar.gz")
    file(DOWNLOAD "${ROPEKIT_UPSTREAM}/${archive_path}" "${archive}"
         STATUS status INACTIVITY_TIMEOUT 10 TIMEOUT 60 TLS_VERIFY ON)
    list(GET status 0 offline)
    set_property(GLOBAL PROPERTY ropekit_offline ${offline})
  endif()
  if(offline)
    message(STATUS "Getting ${package} from the distribution's ${debian_packages}")
    string(REPLACE "," ";" debian_packages "${debian_packages}")
    foreach(name IN LISTS debian_packages)
      ropekit_unpack_debian("${prefix}" ${name})
    endforeach()
  else()
    message(STATUS "Getting ${package} from ${archive_path}")
    # Not EXPECTED_HASH, which would also fail where the download does. apt checks its own.
    file(SHA256 "${archive}" found)
    if(NOT found STREQUAL sha256)
      file(REMOVE "${archive}")
      message(FATAL_ERROR "The archive of ${package} from ${ROPEKIT_UPSTREAM} has SHA-256 "
                          "${found}; it must be ${sha256}.")
    endif()
    ropekit_install_archive("${prefix}" ${package} "${archive}")
  endif()
endfunction()
