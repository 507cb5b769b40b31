target_sources(tenfold_base PRIVATE byte_source.cc copy.cc dtype.cc layout.cc scalar.cc status.cc
                                    tensor.cc)
