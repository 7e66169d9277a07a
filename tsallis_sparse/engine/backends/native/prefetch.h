// The step is bound by memory, and the hardware alone asks too late even for arrays read in order.
#pragma once

#include "simd.h"

namespace tsallis {
namespace {

constexpr int kIntoL2 = 2;  // L2 can await more lines at once than L1.
constexpr Index kLineFloats = 16;

// The line that is `floats` further on. Past an array's end this asks in vain, but cannot fault.
INLINE void prefetch_ahead(const float* place, Index floats) {
  const auto address = reinterpret_cast<std::uintptr_t>(place) + floats * sizeof(float);
  __builtin_prefetch(reinterpret_cast<void*>(address), 0, kIntoL2);
}

// For an array that is walked in order.
INLINE void prefetch_beyond(const void* place) {
  constexpr std::uintptr_t kBytesAhead = 2048;
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(place) + kBytesAhead));
}

INLINE void prefetch_beyond(const float* first, Index count) {
  for (Index i = 0; i < count; i += kLineFloats) prefetch_beyond(first + i);
}

// For blocks too wide for that: the next one, a line at a time, while this one is computed.
class NextBlock {
 public:
  NextBlock(const float* blocks, Index width, Index block, Index count)
      : line_(blocks + (block + 1) * width * kBlock),
        end_(block + 1 < count ? line_ + width * kBlock : line_) {}

  template <class Emit>
  INLINE auto fetched_during(Emit emit) {
    return [this, emit](Index row, Index column, Vec value) {
      emit(row, column, value);
      if (line_ == end_) return;
      __builtin_prefetch(line_, 0, kIntoL2);
      line_ += kLineFloats;
    };
  }

 private:
  const float *line_, *end_;
};

}  // namespace
}  // namespace tsallis
