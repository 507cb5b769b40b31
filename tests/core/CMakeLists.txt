add_subdirectory(base)
add_subdirectory(engine)
add_subdirectory(order)
add_subdirectory(source)
