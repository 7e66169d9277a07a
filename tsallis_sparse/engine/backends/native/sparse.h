// The sparse product. A row is summed in its stored order, whichever thread has it.
#pragma once

#include "prefetch.h"
#include "simd.h"

namespace tsallis {
namespace {

constexpr int kMaxVectors = 4, kWideVectors = 8;              // A row's sums in registers at once.
constexpr Index kPrefetchDistance = 256, kWideDistance = 16;  // In entries.

// Prefetching an operand this small only costs. Rows of several cache lines keep enough loads in
// flight by themselves to hide the last-level cache, but only where one load takes a whole line.
INLINE Index cached_bytes(Index width) {
  if (width < 4 * kLineFloats) return 1 << 20;
  return kLanes == kLineFloats ? 1 << 22 : 1 << 17;
}

// A row of the product is Count vectors. The last vector is moved back to end with the row, and
// overlaps its neighbour, so that any width works with no mask.
template <int Lanes, int Count, bool Weighted, bool Prefetch>
void spmm_narrow(const Spmm p, Index begin, Index end) {
  Index offsets[Count];
  UNROLL for (int v = 0; v < Count; ++v) offsets[v] = min(v * Lanes, p.width - Lanes);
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

// Wider rows are finished one at a time, so that each gathered row is read in one visit.
template <bool Weighted, bool Prefetch>
void spmm_wide(const Spmm p, Index begin, Index end) {
  for (Index row = begin; row < end; ++row) {
    for (Index first = 0; first < p.width; first += kWideVectors * kLanes) {
      with_constant<kWideVectors>((p.width - first - 1) / kLanes + 1, [&](auto count) {
        constexpr int kLast = count.value - 1;
        const Index last = min(first + kLast * kLanes, p.width - kLanes);
        const auto offset = [=](int v) { return v < kLast ? first + v * kLanes : last; };
        Vec sums[count.value] = {};
        for (Index entry = p.indptr[row], stop = p.indptr[row + 1]; entry < stop; ++entry) {
          if constexpr (Prefetch) {
            const float* soon = p.x + p.indices[entry + kWideDistance] * p.width;
            UNROLL for (int v = 0; v <= kLast; v += kLineFloats / kLanes) {
              __builtin_prefetch(soon + offset(v), 0, kIntoL2);
            }
          }
          const float* source = p.x + p.indices[entry] * p.width;
          UNROLL for (int v = 0; v <= kLast; ++v) {
            const Vec term = load(source + offset(v));
            sums[v] += Weighted ? p.weights[entry] * term : term;
          }
        }
        UNROLL for (int v = 0; v <= kLast; ++v) store(p.y + row * p.width + offset(v), sums[v]);
      });
    }
  }
}

template <int Lanes, bool Prefetch>
void spmm_rows(const Spmm& p, Index begin, Index end) {
  if constexpr (Lanes > 1) {
    if (p.width < Lanes) return spmm_rows<Lanes / 2, Prefetch>(p, begin, end);
  }
  if (p.width > kMaxVectors * kLanes) {
    return (p.weights ? spmm_wide<true, Prefetch> : spmm_wide<false, Prefetch>)(p, begin, end);
  }
  with_constant<Lanes == kLanes ? kMaxVectors : 2>((p.width - 1) / Lanes + 1, [&](auto n) {
    if (p.weights) return spmm_narrow<Lanes, n.value, true, Prefetch>(p, begin, end);
    spmm_narrow<Lanes, n.value, false, Prefetch>(p, begin, end);
  });
}

void spmm(const Spmm& p, Index begin, Index end) {
  // The last rows have no entries ahead of them to prefetch.
  Index split = p.columns * p.width * Index{sizeof(float)} > cached_bytes(p.width) ? end : begin;
  while (split > begin && p.indptr[split] + kPrefetchDistance > p.entries) --split;
  spmm_rows<kLanes, true>(p, begin, split);
  spmm_rows<kLanes, false>(p, split, end);
}

}  // namespace
}  // namespace tsallis
