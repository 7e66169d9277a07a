// A dot product for each entry of a sparse matrix: the gradient of the product in its values.
#pragma once

#include "prefetch.h"
#include "simd.h"

namespace tsallis {
namespace {

constexpr Index kEntriesAhead = 64;

// Lanes are folded in halves, and each fold takes in one more piece of the rows' ends.
template <int Lanes>
INLINE float dot_from(Index k, Floats<Lanes> sums, const float* a, const float* b, Index width) {
  for (; k + Lanes <= width; k += Lanes) {
    sums += load<Floats<Lanes>>(a + k) * load<Floats<Lanes>>(b + k);
  }
  if constexpr (Lanes == 1) {
    return sums[0];
  } else {
    Floats<Lanes / 2> halves[2];
    store(halves, sums);
    return dot_from<Lanes / 2>(k, halves[0] + halves[1], a, b, width);
  }
}

// Entries mostly come row by row, so only the columns' rows are prefetched.
INLINE void entry_dots_of_width(const EntryDots p, Index width, Index begin, Index end) {
  for (Index entry = begin; entry < end; ++entry) {
    const Index soon = p.columns[min(entry + kEntriesAhead, end - 1)] * width;
    for (Index k = 0; k < width; k += kLineFloats) prefetch_ahead(p.right, soon + k);
    const float *left = p.left + p.rows[entry] * width, *right = p.right + p.columns[entry] * width;
    p.dots[entry] = dot_from<kLanes>(0, Vec{}, left, right, width);
  }
}

// In a narrow row the loops' branches would cost more than the arithmetic.
void entry_dots(const EntryDots& p, Index begin, Index end) {
  if (p.width == 0 || p.width > kLineFloats) return entry_dots_of_width(p, p.width, begin, end);
  with_constant<kLineFloats>(p.width, [&](auto w) { entry_dots_of_width(p, w.value, begin, end); });
}

}  // namespace
}  // namespace tsallis
