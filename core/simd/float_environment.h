// The calling thread's floating-point flag for rounding.
#pragma once

namespace tenfold::simd {

void ClearInexactFlag();

// Whether any operation has rounded since the flag was cleared.
bool InexactFlag();

// False under emulators that never raise the flag, such as Valgrind.
bool InexactFlagWorks();

}  // namespace tenfold::simd
