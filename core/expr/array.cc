#include "tenfold/core/expr/array.h"
