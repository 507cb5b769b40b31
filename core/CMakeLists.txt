find_package(absl CONFIG REQUIRED)

# Each folder is a layer, and may include only those that its target links.
add_subdirectory(tensor)
add_subdirectory(plan)

# Tensors and validation: all that a client needs. It holds no kernels.
add_library(tenfold_base INTERFACE)
add_library(tenfold::base ALIAS tenfold_base)
set_target_properties(tenfold_base PROPERTIES EXPORT_NAME base)
target_link_libraries(tenfold_base INTERFACE tenfold::tensor tenfold::plan)

if(NOT TENFOLD_BUILD_SERVER)
  return()
endif()

# Loops over groups are left to the compiler to vectorize.
if(NOT TENFOLD_SANITIZE)
  add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic;-funswitch-loops>")
endif()
set(layers exec numeric simd graph aggregate ops tile planner window engine)
if(NOT TENFOLD_ENGINE_ONLY)
  list(APPEND layers io cache store codec format image reuse source save axes inspect)
endif()
foreach(layer IN LISTS layers)
  add_subdirectory(${layer})
endforeach()
