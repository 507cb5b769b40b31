tenfold_test(tensor_test SOURCES tensor_test.cc views_test.cc LIBRARIES tenfold::base)
tenfold_test(plan_test SOURCES inference_test.cc plan_test.cc planner_test.cc LIBRARIES tenfold::base)
tenfold_test(io_test SOURCES changing_files_test.cc files_test.cc formats_test.cc LIBRARIES tenfold::io)
tenfold_test(derivative_test SOURCES derivative_property_test.cc derivative_test.cc
             LIBRARIES tenfold::core tenfold_reference)
