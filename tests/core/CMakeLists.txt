add_subdirectory(base)
add_subdirectory(engine)
add_subdirectory(source)
