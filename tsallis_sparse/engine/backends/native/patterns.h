// The gradient of a narrow z = relu(x W1) W2, from sums by pattern of active units.
//
// Both gradients follow from M[h] = the sum of x g^T over the nodes at which unit h is active:
// that of W1[f, h] is M[h][f, :] . W2[h, :], and that of W2[h, k] is W1[:, h] . M[h][:, k].
// A node adds its x g^T once for each eight units, to the table row that their pattern names.
#pragma once

#include "prefetch.h"
#include "simd.h"

namespace tsallis {
namespace {

constexpr int kGroup = 8, kPatterns = 1 << kGroup, kMaxSide = 8, kMaxCells = 32;
constexpr Index kFewestBlocks = 32;  // Fewer do not repay the clearing and summing of a table.
constexpr Index kMostBlocks = 256;   // In one table, so that no float32 sum grows long.

// With AVX-512 the plain products are about as fast.
INLINE bool patterns_pay(const Mlp& p, Index blocks) {
  const bool is_narrow = p.features <= kMaxSide && p.classes <= kMaxSide;
  return kLanes <= 8 && is_narrow && p.features * p.classes <= kMaxCells && blocks >= kFewestBlocks;
}

// Bit h of a node's word tells whether unit h of these `count` is active, as `mlp` computed it.
template <int F>
void find_active(const float* x, const float* w1, Index stride, Index count, std::uint32_t* words) {
  using Words = VectorOf<std::uint32_t, kLanes>::type;
  constexpr int kCount = F <= 5 ? 2 : 1;  // Vectors of nodes that share each load of a weight.
  for (Index node = 0; node < kBlock; node += kCount * kLanes) {
    Vec inputs[F][kCount];
    UNROLL for (int f = 0; f < F; ++f) {
      UNROLL for (int v = 0; v < kCount; ++v) inputs[f][v] = load(x + f * kBlock + node + v * kLanes);
    }
    Words bits[kCount] = {};
    for (Index h = count - 1; h >= 0; --h) {
      UNROLL for (int v = 0; v < kCount; ++v) {
        Vec unit = {};
        UNROLL for (int f = 0; f < F; ++f) unit += w1[f * stride + h] * inputs[f][v];
        bits[v] += bits[v] - Words(Ints(unit) > 0);  // A float is positive where its bits are.
      }
    }
    UNROLL for (int v = 0; v < kCount; ++v) store(words + node + v * kLanes, bits[v]);
  }
}

// Each node's x g^T, at a stride of `cells`. A store overruns its row, and the next one mends that.
template <int F, int Quads>
void outer_products(const float* x, const float* g, Index classes, Index cells, float* products) {
  float rows[(kBlock + 1) * kMaxSide];
  __builtin_memcpy(rows, g, kBlock * classes * sizeof(float));
  __builtin_memset(rows + kBlock * classes, 0, kMaxSide * sizeof(float));
  for (Index node = 0; node < kBlock; ++node) {
    prefetch_beyond(x + node * F);
    prefetch_beyond(g + node * classes);
    UNROLL for (int f = 0; f < F; ++f) {
      UNROLL for (int k = 0; k < 4 * Quads; k += 4) {
        const auto quad = load<Floats<4>>(rows + node * classes + k);
        store(products + node * cells + f * classes + k, x[f * kBlock + node] * quad);
      }
    }
  }
}

template <int Count>
void add_by_pattern(const float* products, const std::uint32_t* words, Index groups, Vec* table) {
  for (Index node = 0; node < kBlock; ++node) {
    Vec terms[Count];
    UNROLL for (int v = 0; v < Count; ++v) terms[v] = load(products + (node * Count + v) * kLanes);
    const std::uint32_t word = words[node];
    UNROLL for (int group = 0; group < 32 / kGroup; ++group) {
      if (group == groups) break;
      Vec* row = table + (group * kPatterns + (word >> group * kGroup) % kPatterns) * Count;
      UNROLL for (int v = 0; v < Count; ++v) row[v] += terms[v];
    }
  }
}

// For one group's table, which it uses up. `weights` and `sums` start at the group's first unit.
void add_gradients(const Mlp& p, Vec* table, Index count, const float* weights, float* sums) {
  for (int h = kGroup - 1; h >= 0; --h) {
    // The upper half has unit h active. Added to the lower, it leaves a table of the other units.
    Vec active[kMaxCells / kLanes] = {};
    const Index half = count << h;
    for (Index v = 0; v < count; ++v) {
      for (Index at = v; at < half; at += count) {
        active[v] += table[half + at];
        table[at] += table[half + at];
      }
    }
    for (Index f = 0; f < p.features; ++f) {
      for (Index k = 0; k < p.classes; ++k) {
        const Index cell = f * p.classes + k;
        const Index in_w1 = f * p.hidden + h, in_w2 = (p.features + k) * p.hidden + h;
        sums[in_w1] += active[cell / kLanes][cell % kLanes] * weights[in_w2];
        sums[in_w2] += active[cell / kLanes][cell % kLanes] * weights[in_w1];
      }
    }
  }
}

// For up to 32 units from `first`, and up to kMostBlocks blocks.
void add_units_by_pattern(const Mlp& p, const float* weights, const float* z_gradient, Index first,
                          Index begin, Index end, Vec* table, float* sums) {
  const Index units = min(32, p.hidden - first), groups = units / kGroup;
  const Index cells = whole_vectors(p.features * p.classes), count = cells / kLanes;
  alignas(64) float products[kBlock * kMaxCells + kMaxSide] = {};
  std::uint32_t words[kBlock];
  __builtin_memset(table, 0, groups * kPatterns * cells * sizeof(float));
  for (Index block = begin; block < end; ++block) {
    const float* x = p.x + block * p.features * kBlock;
    const float* g = z_gradient + block * p.classes * kBlock;
    with_constant<kMaxSide>(p.features, [&](auto features) {
      constexpr int F = features.value;
      find_active<F>(x, weights + first, p.hidden, units, words);
      const auto multiply = p.classes <= 4 ? outer_products<F, 1> : outer_products<F, 2>;
      multiply(x, g, p.classes, cells, products);
    });
    for (Index node = 0; p.keep && node < kBlock; ++node) {
      words[node] &= p.keep[(first / 32 * p.blocks + block) * kBlock + node];
    }
    with_constant<kMaxCells / kLanes>(
        count, [&](auto n) { add_by_pattern<n.value>(products, words, groups, table); });
  }
  for (Index group = 0; group < groups; ++group) {
    const Index unit = first + group * kGroup;
    add_gradients(p, table + group * kPatterns * count, count, weights + unit, sums + unit);
  }
}

void mlp_gradient_by_pattern(const Mlp& p, const float* weights, const float* z_gradient,
                             float* sums, Index begin, Index end) {
  Vec table[32 / kGroup * kPatterns * kMaxCells / kLanes];  // 128 KB.
  for (Index block = begin; block < end; block += kMostBlocks) {
    for (Index first = 0; first < p.hidden; first += 32) {
      const Index stop = min(block + kMostBlocks, end);
      add_units_by_pattern(p, weights, z_gradient, first, block, stop, table, sums);
    }
  }
}

}  // namespace
}  // namespace tsallis
