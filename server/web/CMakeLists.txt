find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)

# What a URL asks for, and the body that answers it. It knows no socket.
tenfold_layer(web methods)
target_link_libraries(tenfold_web PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)

# The page's files become string literals, for assets.cc.
foreach(name index.html openapi.json page.css page.js plot.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  file(READ page/${name} content)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"asset(@content@)asset\"" @ONLY)
endforeach()
target_include_directories(tenfold_web PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
