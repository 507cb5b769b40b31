tenfold_test(store_test SOURCES source_test.cc store_test.cc LIBRARIES tenfold::source)
