target_sources(tenfold_base PRIVATE cost.cc inference.cc mask.cc missing.cc named_ops.cc op.cc
                                    plan.cc views.cc)
