// The ops, a row each. The enum, the names, the planner's rules and the engine's recipes all come
// from here. A row's position is its number on the wire and in saved states, so new rows go last.
//
// clang-format off
//         enumerator    name              family             traits                             recipe in core/ops
TENFOLD_OP(Sum,          "sum",            kTotal,            kWeighted,                         SumRecipe)
TENFOLD_OP(Mean,         "mean",           kMean,             kWeighted,                         SumRecipe)
TENFOLD_OP(Prod,         "prod",           kTotal,            kInexact,                          ProductRecipe)
TENFOLD_OP(Min,          "min",            kExtreme,          kIgnoresWeights,                   ExtremesRecipe)
TENFOLD_OP(Max,          "max",            kExtreme,          kIgnoresWeights,                   ExtremesRecipe)
TENFOLD_OP(Argmin,       "argmin",         kIndex,            kIgnoresWeights,                   ArgExtremesRecipe)
TENFOLD_OP(Argmax,       "argmax",         kIndex,            kIgnoresWeights,                   ArgExtremesRecipe)
TENFOLD_OP(MinWithIndex, "min_with_index", kExtremeWithIndex, kIgnoresWeights,                   ArgExtremesRecipe)
TENFOLD_OP(MaxWithIndex, "max_with_index", kExtremeWithIndex, kIgnoresWeights,                   ArgExtremesRecipe)
TENFOLD_OP(Var,          "var",            kSpread,           kWeighted,                         MomentsRecipe)
TENFOLD_OP(Std,          "std",            kSpread,           kWeighted,                         MomentsRecipe)
TENFOLD_OP(L1,           "l1",             kMagnitudeTotal,   0,                                 SumRecipe)
TENFOLD_OP(L2,           "l2",             kSpread,           0,                                 MomentsRecipe)
TENFOLD_OP(SumSquare,    "sum_square",     kMagnitudeTotal,   0,                                 MomentsRecipe)
TENFOLD_OP(LogSum,       "log_sum",        kLogarithm,        kRealOnly | kInexact,              SumRecipe)
TENFOLD_OP(Logsumexp,    "logsumexp",      kLogarithm,        kRealOnly | kInexact,              LogsumexpRecipe)
TENFOLD_OP(Any,          "any",            kLogical,          kIgnoresWeights,                   TruthRecipe)
TENFOLD_OP(All,          "all",            kLogical,          kIgnoresWeights,                   TruthRecipe)
TENFOLD_OP(Count,        "count",          kCount,            kIgnoresWeights,                   CountRecipe)
TENFOLD_OP(Rms,          "rms",            kSpread,           kWeighted,                         MomentsRecipe)
TENFOLD_OP(Dot,          "dot",            kTotal,            kRealOnly | kPair,                 MomentsRecipe)
TENFOLD_OP(Cov,          "cov",            kSpread,           kRealOnly | kPair | kWeighted,     MomentsRecipe)
TENFOLD_OP(Corr,         "corr",           kSpread,           kRealOnly | kPair | kWeighted,     MomentsRecipe)
TENFOLD_OP(Cosine,       "cosine",         kSpread,           kRealOnly | kPair,                 MomentsRecipe)
TENFOLD_OP(Median,       "median",         kQuantile,         kRealOnly,                         QuantileRecipe)
TENFOLD_OP(Quantile,     "quantile",       kQuantile,         kRealOnly,                         QuantileRecipe)
TENFOLD_OP(Histogram,    "histogram",      kHistogram,        kRealOnly | kWeighted,             HistogramRecipe)
TENFOLD_OP(Topk,         "topk",           kTop,              kRealOnly | kIgnoresWeights,       TopRecipe)
// clang-format on
