// Disables denormal numbers, which affect no result and cost about 100 cycles per operation on many x86 processors.
#pragma once

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace tropofit::cpu {

/// Makes the current thread treat denormal numbers as 0 until destruction. The scope must not contain a parallel loop,
/// because the waiting thread may execute unrelated tasks.
class ScopedFlushDenormals {
#ifdef __SSE__
 public:
  ScopedFlushDenormals() { _mm_setcsr(saved_mxcsr_ | kFlushToZero | kDenormalsAreZero); }
  ~ScopedFlushDenormals() { _mm_setcsr(saved_mxcsr_); }
  ScopedFlushDenormals(const ScopedFlushDenormals&) = delete;
  ScopedFlushDenormals& operator=(const ScopedFlushDenormals&) = delete;

 private:
  static constexpr unsigned kFlushToZero = 0x8000, kDenormalsAreZero = 0x40;
  unsigned saved_mxcsr_ = _mm_getcsr();
#endif
};

}  // namespace tropofit::cpu
