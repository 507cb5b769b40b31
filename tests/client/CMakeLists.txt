tenfold_test(client_test SHARDS 2 WAITS
             SOURCES batch_accumulator_test.cc calls_test.cc connection_test.cc inspection_test.cc payload_test.cc
             sources_test.cc tally_test.cc LIBRARIES tenfold::embedded_client tenfold_cli tenfold_reference tenfold_test_server)
