# Neither links gRPC. The second replaces the allocator, so it is a program of its own.
tenfold_test(embedded_test SOURCES embedded_test.cc thread_pool_test.cc LIBRARIES tenfold::embedded)
tenfold_test(cost_test SOURCES cost_test.cc LIBRARIES tenfold::methods)
