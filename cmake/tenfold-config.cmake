# find_package(tenfold [COMPONENTS ...]). Without components it loads all that are installed.
#   client: tenfold::client
#   core:   tenfold::core and tenfold::io
#   source: tenfold::source, which opens every format and place, and with it core
#   embedded: tenfold::embedded_client, the client with the engine in it, and with it all the others
include(CMakeFindDependencyMacro)

set(_tenfold_dir ${CMAKE_CURRENT_LIST_DIR})
set(_tenfold_components ${tenfold_FIND_COMPONENTS})
if(NOT _tenfold_components OR "embedded" IN_LIST _tenfold_components)
  set(_tenfold_components client core source embedded)
endif()
if("source" IN_LIST _tenfold_components)
  list(PREPEND _tenfold_components core)
  list(REMOVE_DUPLICATES _tenfold_components)
endif()

find_dependency(Threads)
find_dependency(absl CONFIG)
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_dependency(Protobuf MODULE) # Debian ships no config file.
endif()
include(${_tenfold_dir}/tenfold-base.cmake)

foreach(_tenfold_component IN LISTS _tenfold_components)
  if(NOT EXISTS ${_tenfold_dir}/tenfold-${_tenfold_component}.cmake)
    if(tenfold_FIND_REQUIRED_${_tenfold_component})
      set(tenfold_FOUND FALSE)
      set(tenfold_NOT_FOUND_MESSAGE "The component ${_tenfold_component} is not installed.")
    endif()
    continue()
  elseif(_tenfold_component STREQUAL client)
    find_dependency(gRPC CONFIG)
  elseif(_tenfold_component STREQUAL core)
    find_dependency(hwy CONFIG)
    find_dependency(TBB CONFIG)
    find_dependency(ZLIB)
  elseif(_tenfold_component STREQUAL source)
    find_dependency(BZip2)
    find_dependency(CURL)
    find_dependency(pugixml CONFIG)
    find_dependency(TIFF)
    find_dependency(PkgConfig)
    pkg_check_modules(codecs REQUIRED QUIET IMPORTED_TARGET
                      blosc libdeflate libisal liblz4 liblzf libzstd)
  endif()
  include(${_tenfold_dir}/tenfold-${_tenfold_component}.cmake)
  if(_tenfold_component STREQUAL source)
    include(${_tenfold_dir}/tenfold-hdf5.cmake)
  endif()
  set(tenfold_${_tenfold_component}_FOUND TRUE)
endforeach()
