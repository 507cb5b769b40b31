target_sources(tenfold_core PRIVATE
  arg_extremes.cc batch.cc complex_arithmetic.cc complex_extremes.cc count.cc exact_sums.cc
  exact_terms.cc expression.cc extremes.cc float_sum.cc integer_sum.cc logsumexp.cc moments.cc
  product.cc real.cc recipe.cc state.cc superaccumulator.cc writer.cc)
