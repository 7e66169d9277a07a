// The dense layers, a block of nodes at a time, so that the hidden matrix never leaves cache.
#pragma once

#include "narrow.h"
#include "patterns.h"
#include "prefetch.h"
#include "simd.h"

namespace tsallis {
namespace {

constexpr int kPanelVectors = kRegisters / 8;
constexpr Index kPanel = kPanelVectors * kLanes;

// Read one number at a time, so it can have any layout.
struct Scalars {
  const float* data;
  Index row_stride, depth_stride;
};

// Read a vector at a time along its rows.
struct Vectors {
  const float* data;
  Index stride;
};

template <int Rows, int Count, bool FetchRows, class Emit>
INLINE void multiply_tile(Scalars a, Vectors b, Index row, Index column, Index depth, Emit emit) {
  Vec sums[Rows][Count] = {};
  const float *left = a.data + row * a.row_stride, *right = b.data + column;
  for (Index d = 0; d < depth; ++d, left += a.depth_stride, right += b.stride) {
    if constexpr (FetchRows) prefetch_ahead(a.data, (row + Rows) * depth + d * Rows);
    UNROLL for (int r = 0; r < Rows; ++r) {
      UNROLL for (int v = 0; v < Count; ++v) {
        sums[r][v] += left[r * a.row_stride] * load(right + v * kLanes);
      }
    }
  }
  UNROLL for (int r = 0; r < Rows; ++r) {
    UNROLL for (int v = 0; v < Count; ++v) emit(row + r, column + v * kLanes, sums[r][v]);
  }
}

// Hands each vector of the [rows, width] product a b to emit(row, column, vector).
// FetchRows is for an `a` of contiguous rows that comes from memory: a tile fetches the next one's.
template <bool FetchRows = false, class Emit>
INLINE void multiply(Scalars a, Vectors b, Index rows, Index depth, Index width, Emit emit) {
  for (Index column = 0; column < width; column += kPanel) {
    with_constant<kPanelVectors>((width - column) / kLanes, [=](auto count) {
      constexpr int kTileRows = count.value * 16 <= kRegisters ? 8 : 6;
      Index row = 0;
      for (; row + kTileRows <= rows; row += kTileRows) {
        multiply_tile<kTileRows, count.value, FetchRows>(a, b, row, column, depth, emit);
      }
      if (row == rows) return;
      with_constant<kTileRows - 1>(rows - row, [=](auto rest) {
        multiply_tile<rest.value, decltype(count)::value, FetchRows>(a, b, row, column, depth, emit);
      });
    });
  }
}

INLINE auto store_in(float* c, Index stride) {
  return [=](Index row, Index column, Vec value) { store(c + row * stride + column, value); };
}

INLINE auto store_relu_in(float* c, Index stride) {
  return [=](Index row, Index column, Vec value) { store(c + row * stride + column, relu(value)); };
}

INLINE auto add_to(float* c, Index stride) {
  return [=](Index row, Index column, Vec value) {
    store(c + row * stride + column, load(c + row * stride + column) + value);
  };
}

// The forward pass has vectors along the nodes, so that few classes waste no lanes.
void block_mlp(const Mlp& p, Index block, const float* w1, const float* w2, float* hidden,
               float* z) {
  const Vectors x{p.x + block * p.features * kBlock, kBlock};
  NextBlock next_x(p.x, p.features, block, p.blocks);
  multiply({w1, 1, p.hidden}, x, p.hidden, p.features, kBlock,
           next_x.fetched_during(store_relu_in(hidden, kBlock)));
  for (Index h = 0; p.keep && h < p.hidden; ++h) {
    const std::uint32_t* words = p.keep + (h / 32 * p.blocks + block) * kBlock;
    for (Index node = 0; node < kBlock; node += kLanes) {
      float* units = hidden + h * kBlock + node;
      store(units, load<Ints>(words + node) >> int(h % 32) & 1 ? load(units) : Vec{});
    }
  }
  multiply({w2, 1, p.classes}, {hidden, kBlock}, p.classes, p.hidden, kBlock, store_in(z, kBlock));
}

void mlp(const Mlp& p, const float* w1, const float* w2, float* z, float* scratch, Index begin,
         Index end) {
  float* z_block = scratch + p.hidden * kBlock;
  const auto narrow = narrow_kernels(p).mlp;
  for (Index block = begin; block < end; ++block) {
    float* z_rows = z + block * kBlock * p.classes;
    prefetch_beyond(z_rows, kBlock * p.classes);
    if (narrow) {
      narrow(p.x + block * p.features * kBlock, w1, w2, p.hidden, z_block);
    } else {
      block_mlp(p, block, w1, w2, scratch, z_block);
    }
    block_to_rows(z_block, z_rows, kBlock, p.classes);
  }
}

// The backward pass has vectors along the hidden units, because its sums run over the nodes.
void block_mlp_gradient(const Mlp& p, Index block, const float* z_gradient, const float* weights,
                        float* sums) {
  alignas(64) float hidden[kBlock * kPanel], hidden_gradient[kBlock * kPanel];
  const float* x = p.x + block * p.features * kBlock;
  const float* g = z_gradient + block * p.classes * kBlock;
  NextBlock next_x(p.x, p.features, block, p.blocks);
  NextBlock next_g(z_gradient, p.classes, block, p.blocks);
  const Index w2_start = p.features * p.hidden;
  for (Index first = 0; first < p.hidden; first += kPanel) {
    const Index width = min(kPanel, p.hidden - first);
    multiply({x, 1, kBlock}, {weights + first, p.hidden}, kBlock, p.features, width,
             store_relu_in(hidden, width));
    for (Index h = 0; p.keep && h < width; h += kLanes) {
      const std::uint32_t* words = p.keep + ((first + h) / 32 * p.blocks + block) * kBlock;
      const Ints bits = lane_numbers() + int((first + h) % 32);
      for (Index node = 0; node < kBlock; ++node) {
        float* units = hidden + node * width + h;
        store(units, (Ints{} + std::int32_t(words[node])) >> bits & 1 ? load(units) : Vec{});
      }
    }
    multiply({g, p.classes, 1}, {weights + w2_start + first, p.hidden}, kBlock, p.classes, width,
             [&](Index node, Index h, Vec v) {
               const Index at = node * width + h;
               store(hidden_gradient + at, load(hidden + at) > 0 ? v : Vec{});
             });
    multiply({x, kBlock, 1}, {hidden_gradient, width}, p.features, kBlock, width,
             next_x.fetched_during(add_to(sums + first, p.hidden)));
    multiply({g, 1, p.classes}, {hidden, width}, p.classes, kBlock, width,
             next_g.fetched_during(add_to(sums + w2_start + first, p.hidden)));
  }
}

void mlp_gradient(const Mlp& p, const float* weights, const float* z_gradient, float* sums,
                  Index begin, Index end) {
  if (patterns_pay(p, end - begin)) {
    return mlp_gradient_by_pattern(p, weights, z_gradient, sums, begin, end);
  }
  const auto narrow = narrow_kernels(p).mlp_gradient;
  for (Index block = begin; block < end; ++block) {
    if (narrow) {
      const float* g = z_gradient + block * p.classes * kBlock;
      narrow(p.x + block * p.features * kBlock, g, weights, p.hidden, sums);
    } else {
      block_mlp_gradient(p, block, z_gradient, weights, sums);
    }
  }
}

void pack_panels(const float* b, float* panels, Index depth, Index width) {
  for (Index column = 0; column < width; column += kPanel) {
    const Index count = min(kPanel, width - column);
    for (Index d = 0; d < depth; ++d, panels += count) {
      for (Index i = 0; i < count; i += kLanes) store(panels + i, load(b + d * width + column + i));
    }
  }
}

// A few rows stay in L1 while all the panels pass by, and the next rows are fetched meanwhile.
void dot(const float* a, const float* panels, float* c, Index rows, Index depth, Index width) {
  const Index step = depth > 256 ? 6 : 24;
  for (Index row = 0; row < rows; row += step) {
    for (Index column = 0; column < width; column += kPanel) {
      const Index count = min(kPanel, width - column);
      multiply<true>({a + row * depth, depth, 1}, {panels + column * depth, count},
                     min(step, rows - row), depth, count, store_in(c + row * width + column, width));
    }
  }
}

void add_transposed_dot(const float* a, const float* b, float* c, Index rows, Index depth,
                        Index width) {
  multiply({a, 1, rows}, {b, width}, rows, depth, width, add_to(c, width));
}

}  // namespace
}  // namespace tsallis
