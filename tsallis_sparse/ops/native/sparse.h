// The sparse product. A row is summed in its stored order, whichever thread has it.
#pragma once

#include "prefetch.h"
#include "simd.h"

namespace tsallis {
namespace {

constexpr int kMaxVectors = 4;            // A row's sums held in registers at once.
constexpr Index kPrefetchDistance = 256;  // In entries.
constexpr Index kCachedBytes = 1 << 20;   // Prefetching an operand this small only costs.

// Columns [first, last) of the product, in Count vectors. The last vector is moved back to
// end at `last`, and overlaps its neighbour, so that any width works with no mask.
template <int Lanes, int Count, bool Weighted, bool Prefetch>
void spmm_panel(const Spmm p, Index first, Index last, Index begin, Index end) {
  Index offsets[Count];
  UNROLL for (int v = 0; v < Count; ++v) offsets[v] = min(first + v * Lanes, last - Lanes);
  Index entry = p.indptr[begin];
  for (Index row = begin; row < end; ++row) {
    if constexpr (Prefetch) {
      prefetch_beyond(p.indices + entry + kPrefetchDistance);
      if constexpr (Weighted) prefetch_beyond(p.weights + entry);
    }
    Floats<Lanes> sums[Count] = {};
    for (const Index stop = p.indptr[row + 1]; entry < stop; ++entry) {
      if constexpr (Prefetch) {
        const float* soon = p.x + p.indices[entry + kPrefetchDistance] * p.width;
        UNROLL for (int v = 0; v < Count; ++v) __builtin_prefetch(soon + offsets[v], 0, kIntoL2);
      }
      const float* source = p.x + p.indices[entry] * p.width;
      UNROLL for (int v = 0; v < Count; ++v) {
        const auto term = load<Floats<Lanes>>(source + offsets[v]);
        sums[v] += Weighted ? p.weights[entry] * term : term;
      }
    }
    UNROLL for (int v = 0; v < Count; ++v) store(p.y + row * p.width + offsets[v], sums[v]);
  }
}

template <int Lanes, bool Prefetch>
void spmm_rows(const Spmm& p, Index begin, Index end) {
  if constexpr (Lanes > 1) {
    if (p.width < Lanes) return spmm_rows<Lanes / 2, Prefetch>(p, begin, end);
  }
  for (Index first = 0; first < p.width; first += kMaxVectors * Lanes) {
    const Index last = min(first + kMaxVectors * Lanes, p.width);
    with_constant<Lanes == kLanes ? kMaxVectors : 2>((last - first - 1) / Lanes + 1, [&](auto n) {
      if (p.weights) return spmm_panel<Lanes, n.value, true, Prefetch>(p, first, last, begin, end);
      spmm_panel<Lanes, n.value, false, Prefetch>(p, first, last, begin, end);
    });
  }
}

void spmm(const Spmm& p, Index begin, Index end) {
  // The last rows have no entries ahead of them to prefetch.
  Index split = p.columns * p.width * Index{sizeof(float)} > kCachedBytes ? end : begin;
  while (split > begin && p.indptr[split] + kPrefetchDistance > p.entries) --split;
  spmm_rows<kLanes, true>(p, begin, split);
  spmm_rows<kLanes, false>(p, split, end);
}

}  // namespace
}  // namespace tsallis
