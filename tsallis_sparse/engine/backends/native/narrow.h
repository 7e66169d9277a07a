// The dense layers where features and classes are so few that a hidden unit never leaves its
// register. They add in the same order as dense.h.
#pragma once

#include "prefetch.h"
#include "simd.h"

namespace tsallis {
namespace {

// From a block of x to its z, both with the nodes along their rows.
template <int F, int K>
void narrow_mlp(const float* x, const float* w1, const float* w2, Index hidden, float* z) {
  constexpr int kCount = 2;  // Vectors of nodes that share each load of a weight.
  for (Index node = 0; node < kBlock; node += kCount * kLanes) {
    prefetch_beyond(x + node * F, kCount * kLanes * F);
    Vec sums[K][kCount] = {};
    for (Index h = 0; h < hidden; ++h) {
      UNROLL for (int v = 0; v < kCount; ++v) {
        Vec unit = {};
        UNROLL for (int f = 0; f < F; ++f) {
          unit += w1[f * hidden + h] * load(x + f * kBlock + node + v * kLanes);
        }
        UNROLL for (int k = 0; k < K; ++k) sums[k][v] += w2[h * K + k] * relu(unit);
      }
    }
    UNROLL for (int k = 0; k < K; ++k) {
      UNROLL for (int v = 0; v < kCount; ++v) store(z + k * kBlock + node + v * kLanes, sums[k][v]);
    }
  }
}

template <int F, int K>
void narrow_mlp_gradient(const float* x, const float* g, const float* weights, Index hidden,
                         float* total) {
  for (Index h = 0; h < hidden; h += kLanes) {
    Vec w[F + K], sums[F + K] = {};
    UNROLL for (int i = 0; i < F + K; ++i) w[i] = load(weights + i * hidden + h);
    for (Index node = 0; node < kBlock; ++node) {
      prefetch_beyond(x + node * F);
      prefetch_beyond(g + node * K);
      Vec units = {}, gradient = {};
      UNROLL for (int f = 0; f < F; ++f) units += x[f * kBlock + node] * w[f];
      UNROLL for (int k = 0; k < K; ++k) gradient += g[node * K + k] * w[F + k];
      gradient = units > 0 ? gradient : Vec{};
      UNROLL for (int f = 0; f < F; ++f) sums[f] += x[f * kBlock + node] * gradient;
      UNROLL for (int k = 0; k < K; ++k) sums[F + k] += g[node * K + k] * relu(units);
    }
    UNROLL for (int i = 0; i < F + K; ++i) {
      store(total + i * hidden + h, load(total + i * hidden + h) + sums[i]);
    }
  }
}

struct Narrow {
  decltype(&narrow_mlp<1, 1>) mlp;
  decltype(&narrow_mlp_gradient<1, 1>) mlp_gradient;
};

// Null where the general kernels are needed. With 16 registers these would spill, and lose.
Narrow narrow_kernels([[maybe_unused]] const Mlp& p) {
  Narrow found{};
#if defined(__AVX512F__)
  constexpr int kEach = 8, kTogether = 12;
  if (p.keep || p.features > kEach || p.classes > kEach) return found;
  with_constant<kEach>(p.features, [&](auto features) {
    with_constant<kEach>(p.classes, [&](auto classes) {
      constexpr int F = decltype(features)::value, K = classes.value;
      if constexpr (F + K <= kTogether) found = {narrow_mlp<F, K>, narrow_mlp_gradient<F, K>};
    });
  });
#endif
  return found;
}

}  // namespace
}  // namespace tsallis
