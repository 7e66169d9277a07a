// The memory that the CPU kernels write to.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels.h"
#include "operands.h"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace tsallis {

// XLA maps large buffers afresh for each call. With small pages, faulting them in and then
// missing the TLB on every gathered row takes longer than the arithmetic.
inline void ask_for_huge_pages([[maybe_unused]] Reals buffer) {
#if defined(MADV_HUGEPAGE)
  constexpr std::uintptr_t kPage = 4096, kWorthIt = 2 << 20;
  if (buffer.size_bytes() < kWorthIt) return;
  const auto start = reinterpret_cast<std::uintptr_t>(buffer.untyped_data());
  madvise(reinterpret_cast<void*>(start / kPage * kPage), buffer.size_bytes(), MADV_HUGEPAGE);
#endif
}

struct alignas(64) Line {
  float values[kMaxLanes];
};

// Zeroed, and aligned to a cache line.
class Scratch {
 public:
  explicit Scratch(Index floats) : lines_((floats + kMaxLanes - 1) / kMaxLanes) {}
  float* data() { return reinterpret_cast<float*>(lines_.data()); }

 private:
  std::vector<Line> lines_;
};

}  // namespace tsallis
