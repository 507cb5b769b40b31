target_sources(tenfold_base PRIVATE status.cc)
