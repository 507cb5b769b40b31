#include "tenfold/core/simd/float_environment.h"

#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tenfold::simd {

#ifdef __x86_64__
// The standard calls also save and restore the x87 unit, which takes several times as long.
void ClearInexactFlag() { _mm_setcsr(_mm_getcsr() & ~_MM_EXCEPT_INEXACT); }
bool InexactFlag() { return (_mm_getcsr() & _MM_EXCEPT_INEXACT) != 0; }
#else
void ClearInexactFlag() { std::feclearexcept(FE_INEXACT); }
bool InexactFlag() { return std::fetestexcept(FE_INEXACT) != 0; }
#endif

bool InexactFlagWorks() {
  static const bool works = [] {
    ClearInexactFlag();
    volatile double sum = 1;
    sum = sum + 0x1p-60;
    return InexactFlag();
  }();
  return works;
}

}  // namespace tenfold::simd
