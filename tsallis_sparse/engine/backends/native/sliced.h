// A two-layer GCN's logits, loss and gradients in one pass over its targets; see engine/slices.py.
//
// A lane is a target. With M[h] the sum of its entries at which unit h is active, that unit adds up
// to H[h] = M[h] . W1[:, h], and the gradient of W1[:, h] is M[h] times that of H[h].
#pragma once

#include "loss.h"
#include "prefetch.h"
#include "simd.h"

namespace tsallis {
namespace {

constexpr int kSliceVectors = kSlice / kLanes;
constexpr Index kFloatsInL1 = 3072;     // Of a deep slice, so many are summed at a time.
constexpr Index kLongestRun = 256;      // Slices, so that no float32 sum grows long.
constexpr float kLargestExponent = 10;  // Of a weight in a balanced run.

// sums += x, in the lanes where `unit` is positive.
template <int F>
INLINE void add_where_active(Vec unit, const Vec (&x)[F], Vec (&sums)[F]) {
  if constexpr (kLanes == 16) {  // AVX-512 adds under a mask.
    UNROLL for (int f = 0; f < F; ++f) sums[f] = unit > 0 ? sums[f] + x[f] : sums[f];
  } else {  // A float is positive where its bits are, and that test leaves the multipliers free.
    const Vec active = Vec((Ints(unit) > 0) & Ints(splat(1)));
    UNROLL for (int f = 0; f < F; ++f) sums[f] += active * x[f];
  }
}

// For one vector of targets and `Count` units, H and then M. `out` has kSlice floats for each.
template <int F, int Count, bool WithM>
INLINE void sum_units(const float* entries, Index rows, const float* w1, Index hidden, bool adds,
                      float* out) {
  Vec m[Count][F] = {}, h[Count] = {};
  for (const float* row = entries; row < entries + rows * F * kSlice; row += F * kSlice) {
    Vec x[F];
    UNROLL for (int f = 0; f < F; ++f) x[f] = load(row + f * kSlice);
    UNROLL for (int u = 0; u < Count; ++u) {
      Vec unit = x[0] * w1[u];
      UNROLL for (int f = 1; f < F; ++f) unit += x[f] * w1[f * hidden + u];
      if constexpr (WithM) {
        add_where_active(unit, x, m[u]);
      } else {
        h[u] += relu(unit);
      }
    }
  }
  UNROLL for (int u = 0; u < Count; ++u) {
    if constexpr (WithM) {
      UNROLL for (int f = 0; f < F; ++f) h[u] += m[u][f] * w1[f * hidden + u];
    }
  }
  const auto keep = [=](Index place, Vec sum) {
    store(out + place * kSlice, adds ? load(out + place * kSlice) + sum : sum);
  };
  UNROLL for (int u = 0; u < Count; ++u) {
    keep(u * (1 + F), h[u]);
    UNROLL for (int f = 0; WithM && f < F; ++f) keep(u * (1 + F) + 1 + f, m[u][f]);
  }
}

// Every unit over these rows, which stay in L1 while the rows after them are fetched.
template <int F, bool WithM>
__attribute__((noinline)) void sum_rows(const Sliced& p, const float* entries, Index rows, bool adds,
                                        float* units) {
  // Units that share each load of x, where their weights and sums fit the registers.
  constexpr int kCount = (WithM ? 5 * F : 3 * F) + 4 <= kRegisters ? 2 : 1;
  const Index hidden = p.hidden, lines = rows * F, lines_a_turn = lines * kCount / hidden + 1;
  Index line = lines;
  const auto turn = [&](Index unit, auto count) {
    for (const Index end = line + lines_a_turn; line < end; ++line) {
      prefetch_ahead(entries, line * kLineFloats);
    }
    for (int lane = 0; lane < kSlice; lane += kLanes) {
      sum_units<F, count.value, WithM>(entries + lane, rows, p.w1 + unit, hidden, adds,
                                       units + unit * (1 + F) * kSlice + lane);
    }
  };
  for (Index unit = 0; unit + kCount <= hidden; unit += kCount) turn(unit, Constant<kCount>{});
  if (hidden % kCount) turn(hidden - 1, Constant<1>{});
}

// Leaves [hidden, 1 + features, kSlice] in `units`, and [classes, kBlock] in `logits`.
template <bool WithM>
void forward(const Sliced& p, Index slice, float* units, float* logits) {
  with_constant<kMaxSlicedFeatures>(p.features, [&](auto features) {
    constexpr Index kRowFloats = features.value * kSlice, kRows = kFloatsInL1 / kRowFloats;
    const Index first = p.starts[slice], end = p.starts[slice + 1];
    // An empty slice takes one turn too, which clears `units`.
    for (Index row = first; row == first || row < end; row += kRows) {
      const float* entries = p.entries + row * kRowFloats;
      sum_rows<features.value, WithM>(p, entries, min(kRows, end - row), row > first, units);
    }
  });
  constexpr int kClasses = 8 / kSliceVectors;  // At a time.
  for (Index first = 0; first < p.classes; first += kClasses) {
    with_constant<kClasses>(p.classes - first, [&](auto count) {
      Vec sums[count.value][kSliceVectors] = {};
      for (Index h = 0; h < p.hidden; ++h) {
        const float *unit = units + h * (1 + p.features) * kSlice, *w2 = p.w2 + h * p.classes + first;
        UNROLL for (int k = 0; k < count.value; ++k) {
          UNROLL for (int v = 0; v < kSliceVectors; ++v) sums[k][v] += w2[k] * load(unit + v * kLanes);
        }
      }
      UNROLL for (int k = 0; k < count.value; ++k) {
        UNROLL for (int v = 0; v < kSliceVectors; ++v) {
          store(logits + (first + k) * kBlock + v * kLanes, sums[k][v]);
        }
      }
    });
  }
  for (Index k = 0; k < p.classes; ++k, logits += kBlock) {
    for (int lane = 1; p.is_hub[slice] && lane < kSlice; ++lane) logits[0] += logits[lane];
    for (int v = 0; v < kSlice; v += kLanes) store(logits + v, load(logits + v) + p.bias[k]);
  }
}

// Adds to W2's and the bias's gradients, and replaces each H by its gradient.
template <int K>
void backward_second(const Sliced& p, bool is_hub, const float* logit_gradients, float* units,
                     Vec* sums) {
  const Index hidden = p.hidden, stride = (1 + p.features) * kSlice;
  Vec g[K][kSliceVectors];
  UNROLL for (int k = 0; k < K; ++k) {
    UNROLL for (int v = 0; v < kSliceVectors; ++v) {
      g[k][v] = load(logit_gradients + k * kBlock + v * kLanes);
      sums[hidden * K + k] += g[k][v];
      if (is_hub) g[k][v] = splat(logit_gradients[k * kBlock]);
    }
  }
  for (const float *w2 = p.w2, *end = w2 + hidden * K; w2 < end; w2 += K, units += stride) {
    Vec h[kSliceVectors], gradient[kSliceVectors] = {};
    UNROLL for (int v = 0; v < kSliceVectors; ++v) h[v] = load(units + v * kLanes);
    UNROLL for (int k = 0; k < K; ++k) {
      Vec sum = *sums;
      UNROLL for (int v = 0; v < kSliceVectors; ++v) {
        sum += h[v] * g[k][v];
        gradient[v] += w2[k] * g[k][v];
      }
      *sums++ = sum;
    }
    UNROLL for (int v = 0; v < kSliceVectors; ++v) store(units + v * kLanes, gradient[v]);
  }
}

template <int F>
void backward_first(Index hidden, const float* units, Vec* sums) {
  for (Index h = 0; h < hidden; ++h, units += (1 + F) * kSlice) {
    Vec gradient[kSliceVectors];
    UNROLL for (int v = 0; v < kSliceVectors; ++v) gradient[v] = load(units + v * kLanes);
    UNROLL for (int f = 0; f < F; ++f) {
      Vec sum = *sums;
      UNROLL for (int v = 0; v < kSliceVectors; ++v) {
        sum += gradient[v] * load(units + (1 + f) * kSlice + v * kLanes);
      }
      *sums++ = sum;
    }
  }
}

void sliced_logits(const Sliced& p, float* logits, float* scratch, Index begin, Index end) {
  float* own = scratch + unit_floats(p);
  for (Index slice = begin; slice < end; ++slice) {
    forward<false>(p, slice, scratch, own);
    block_to_rows(own, logits + slice * kSlice * p.classes, kSlice, p.classes);
  }
}

// The log p that has the largest weight, among a slice's targets.
INLINE float heaviest_of(const Softmax* softmax, const std::int32_t* labels, float power) {
  float heaviest = softmax[0].log_p[0];
  for (int i = 1; i < kSlice && labels[i] >= 0; ++i) {
    const float log_p = softmax[i / kLanes].log_p[i % kLanes];
    heaviest = power * log_p > power * heaviest ? log_p : heaviest;
  }
  return heaviest;
}

INLINE float sum_of(Vec value) { return sum_of_lanes(reinterpret_cast<const float*>(&value)); }

Run sliced_loss(const Sliced& p, const std::int32_t* labels, float q, bool balanced,
                float* gradient, float* scratch, Index begin, Index end) {
  float *units = scratch, *logits = units + unit_floats(p);
  Vec* sums = reinterpret_cast<Vec*>(logits + p.classes * kBlock);  // One for each weight.
  for (Index i = 0; i < weight_count(p); ++i) sums[i] = Vec{};
  Vec rows = {}, weights = {}, loss = {}, q_gradient = {};
  float reference = 0;
  Index slice = begin;
  for (; slice < min(end, begin + kLongestRun); ++slice) {
    const std::int32_t* own = labels + slice * kSlice;
    if (balanced && own[0] != labels[begin * kSlice]) break;  // A run has one label.
    forward<true>(p, slice, units, logits);
    Softmax softmax[kSliceVectors];
    UNROLL for (int v = 0; v < kSliceVectors; ++v) {
      softmax[v] = softmax_lanes(p.classes, logits + v * kLanes, load<Ints>(own + v * kLanes));
    }
    if (balanced) {
      const float heaviest = heaviest_of(softmax, own, 1 - q);
      if (slice == begin) reference = heaviest;
      // Where the weights could overflow, the next run begins, with a reference of its own.
      if ((1 - q) * (heaviest - reference) > kLargestExponent) break;
    }
    UNROLL for (int v = 0; v < kSliceVectors; ++v) {
      const Ints label = load<Ints>(own + v * kLanes);
      const Vec power = tsallis_lanes(q, softmax[v].log_p - reference, label, loss, q_gradient);
      const Vec weight = label < 0 ? Vec{} : power;
      rows += label < 0 ? Vec{} : splat(1);
      weights += weight;
      pull_lanes(p.classes, logits + v * kLanes, label, weight, softmax[v].total);
    }
    with_constant<kMaxSlicedClasses>(p.classes, [&](auto classes) {
      Vec* of_w2 = sums + p.hidden * p.features;
      backward_second<classes.value>(p, p.is_hub[slice], logits, units, of_w2);
    });
    with_constant<kMaxSlicedFeatures>(
        p.features, [&](auto features) { backward_first<features.value>(p.hidden, units, sums); });
  }
  for (Index i = 0; i < weight_count(p); ++i) gradient[i] = sum_of(sums[i]);
  return {slice, reference, sum_of(rows), sum_of(weights), sum_of(loss), sum_of(q_gradient)};
}

}  // namespace
}  // namespace tsallis
