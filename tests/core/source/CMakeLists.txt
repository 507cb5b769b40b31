tenfold_test(store_test SOURCES cache_test.cc changing_stores_test.cc source_test.cc store_test.cc
             LIBRARIES tenfold::source)
