# What `cmake --install` puts in place: programs, libraries, headers, protos and a package config.
include(CMakePackageConfigHelpers)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tenfold)
set(header_dir ${CMAKE_INSTALL_INCLUDEDIR}/tenfold)

# Each component has an export set of its own, so that its users need only its dependencies.
function(tenfold_install_component name)
  install(TARGETS ${ARGN} EXPORT tenfold-${name})
  install(EXPORT tenfold-${name} NAMESPACE tenfold:: DESTINATION ${config_dir})
endfunction()

tenfold_install_component(base tenfold_base tenfold_tensor tenfold_plan)
tenfold_install_component(client tenfold_client tenfold_rpc tenfold_proto)
install(DIRECTORY core/tensor core/plan core/io DESTINATION ${header_dir}/core
        FILES_MATCHING PATTERN *.h PATTERN *.inc)
install(DIRECTORY client/cpp/ DESTINATION ${header_dir}/client
        FILES_MATCHING PATTERN *.h PATTERN internal EXCLUDE PATTERN embedded EXCLUDE)
install(DIRECTORY proto/tenfold/v1 DESTINATION ${header_dir} FILES_MATCHING PATTERN *.proto)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tenfold)

if(TENFOLD_BUILD_SERVER)
  install(TARGETS tenfold tenfold-server tenfold-hdf5)
  tenfold_install_component(core tenfold_core tenfold_window tenfold_planner tenfold_tile tenfold_ops tenfold_aggregate
                            tenfold_graph tenfold_exec tenfold_simd tenfold_numeric tenfold_io)
  tenfold_install_component(source tenfold_source tenfold_format tenfold_codec tenfold_store
                            tenfold_cache tenfold_image tenfold_reuse)
  tenfold_install_component(embedded tenfold_embedded_client tenfold_embedded tenfold_methods
                            tenfold_tensor_store tenfold_save tenfold_axes tenfold_inspect)
  # The package config finds that program from its own folder.
  file(RELATIVE_PATH reader ${CMAKE_INSTALL_FULL_LIBDIR}/cmake/tenfold
       ${CMAKE_INSTALL_FULL_BINDIR}/tenfold-hdf5)
  file(CONFIGURE OUTPUT tenfold-hdf5.cmake @ONLY CONTENT [[
include(${CMAKE_CURRENT_LIST_DIR}/hdf5-location.cmake)
tenfold_locate_hdf5_reader(tenfold::format ${CMAKE_CURRENT_LIST_DIR}/@reader@)
]])
  install(FILES cmake/hdf5-location.cmake ${PROJECT_BINARY_DIR}/tenfold-hdf5.cmake
          DESTINATION ${config_dir})
  foreach(name coordinate memory_charge source time_units)
    install(FILES core/source/${name}.h DESTINATION ${header_dir}/core/source)
  endforeach()
  foreach(name accumulator derivative distinct partial partial_regions reduce stream)
    install(FILES core/engine/${name}.h DESTINATION ${header_dir}/core/engine)
  endforeach()
  install(FILES core/exec/context.h core/exec/thread_pool.h DESTINATION ${header_dir}/core/exec)
  install(FILES core/graph/array.h core/graph/input.h DESTINATION ${header_dir}/core/graph)
  install(FILES core/simd/target.h DESTINATION ${header_dir}/core/simd)
endif()

write_basic_package_version_file(tenfold-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/tenfold-config.cmake ${PROJECT_BINARY_DIR}/tenfold-config-version.cmake
        DESTINATION ${config_dir})
