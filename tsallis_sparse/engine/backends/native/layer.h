// z = (keep * relu(hidden)) W for a stored hidden layer, and its gradients, a block at a time.
//
// ReLU leaves about half of the units at zero, and dropout half of the rest. Each product skips
// those where counting says that this is less work.
#pragma once

#include "dense.h"
#include "skipping.h"

namespace tsallis {
namespace {

// A block's working matrices, in `scratch_floats()` of zeroed scratch.
struct Block {
  Block(const Layer& p, float* scratch)
      : stride(block_stride(p)),
        units(scratch),
        gradient(units + kBlock * stride),
        outputs(gradient + kBlock * stride),
        by_row(reinterpret_cast<Bits*>(outputs + kBlock * padded(p.outputs))),
        by_unit(by_row + stride) {}

  Index stride, active = 0;
  float *units, *gradient, *outputs;
  Bits *by_row, *by_unit;  // Which units are not zero: [groups of kBlock units, rows], and [units].
};

INLINE void copy_rows(const float* from, Index from_stride, float* to, Index to_stride,
                      Index width) {
  for (Index row = 0; row < kBlock; ++row, from += from_stride, to += to_stride) {
    Index column = 0;
    for (; column + kLanes <= width; column += kLanes) store(to + column, load(from + column));
    for (; column < width; ++column) to[column] = from[column];
  }
}

// Up to kBlock units of one row. Returns which of them are not zero.
template <bool Drops>
INLINE Bits activate_group(const float* hidden, Index count, Bits kept, float* units) {
  const Ints lane_bits = (Ints{} + 1) << lane_numbers();
  Bits active = 0;
  UNROLL for (Index lane = 0; lane < count; lane += kLanes) {
    Vec value = relu(load_first(hidden + lane, count - lane));
    const auto word = std::int32_t(kept >> lane / 32 * 32);
    if constexpr (Drops) value = (lane_bits << int(lane % 32)) & word ? value : Vec{};
    store(units + lane, value);
    active |= nonzero_lanes(value) << lane;
  }
  return active;
}

template <bool Drops>
Index activate_rows(const Layer p, Index block, const Block b) {
  const float* hidden = p.hidden + block * kBlock * p.units;
  Index active = 0;
  for (Index row = 0; row < kBlock; ++row, hidden += p.units) {
    prefetch_beyond(hidden, p.units);
    for (Index first = 0; first < p.units; first += kBlock) {
      Bits kept = 0;
      if constexpr (Drops) {
        const std::uint32_t* word = p.keep + (first / 32 * p.blocks + block) * kBlock + row;
        kept = *word | (first + 32 < p.units ? Bits{word[p.blocks * kBlock]} << 32 : 0);
      }
      float* units = b.units + row * b.stride + first;
      const Index count = p.units - first;  // The constant unrolls a whole group.
      const Bits bits = count >= kBlock ? activate_group<Drops>(hidden + first, kBlock, kept, units)
                                        : activate_group<Drops>(hidden + first, count, kept, units);
      b.by_row[first + row] = bits;
      active += __builtin_popcountll(bits);
    }
  }
  return active;
}

void activate(const Layer& p, Index block, Block& b) {
  b.active = (p.keep ? activate_rows<true> : activate_rows<false>)(p, block, b);
}

void layer(const Layer& p, const float* w, float* z, float* scratch, Index begin, Index end) {
  Block b(p, scratch);
  const Index stride = padded(p.outputs), width = whole_vectors(p.outputs);
  for (Index block = begin; block < end; ++block) {
    activate(p, block, b);
    if (skipping_pays(b.active, p.units, width)) {
      __builtin_memset(b.outputs, 0, kBlock * stride * sizeof(float));
      for (Index first = 0; first < p.units; first += kBlock) {
        add_skipping({b.units + first, b.stride, 1}, b.by_row + first, {w + first * stride, stride},
                     b.outputs, stride, kBlock, width);
      }
    } else {
      multiply({b.units, b.stride, 1}, {w, stride}, kBlock, p.units, width,
               store_in(b.outputs, stride));
    }
    copy_rows(b.outputs, stride, z + block * kBlock * p.outputs, p.outputs, p.outputs);
  }
}

// sums += a^T rows, for `a` the block's units or their gradient, which have the same zeros.
void add_by_unit(const Layer& p, Block& b, const float* a, Vectors rows, Index columns,
                 float* sums) {
  const Index width = whole_vectors(columns);
  if (skipping_pays(b.active, p.units, width)) {
    for (Index first = 0; first < p.units; first += kBlock) {
      transpose_bits(b.by_row + first, b.by_unit + first);
    }
    add_skipping({a, 1, b.stride}, b.by_unit, rows, sums, rows.stride, p.units, width);
  } else {
    multiply({a, 1, b.stride}, rows, p.units, kBlock, width, add_to(sums, rows.stride));
  }
}

void layer_gradient(const Layer& p, const LayerGradient& g, float* sums, float* scratch,
                    float* partial_sums, Index begin, Index end) {
  Block b(p, scratch);
  const Index stride = padded(p.outputs), width = whole_vectors(p.outputs);
  for (Index block = begin; block < end; ++block) {
    activate(p, block, b);
    copy_rows(g.z_gradient + block * kBlock * p.outputs, p.outputs, b.outputs, stride, p.outputs);
    add_by_unit(p, b, b.units, {b.outputs, stride}, p.outputs, sums);
    if (skipping_pays(kSampledCost * b.active, p.units, width)) {
      for (Index first = 0; first < p.units; first += kBlock) {
        sampled_product({b.outputs, stride}, {g.w + first * stride, stride}, b.by_row + first,
                        b.gradient + first, b.stride, width, partial_sums);
      }
    } else {
      multiply({b.outputs, stride, 1}, {g.w_transposed, grouped(p.units)}, kBlock, p.outputs,
               whole_vectors(p.units), [=](Index row, Index unit, Vec value) {
                 const Index at = row * b.stride + unit;
                 store(b.gradient + at, load(b.units + at) > 0 ? value : Vec{});
               });
    }
    if (g.x) {
      const Vectors x{g.x + block * kBlock * g.features, g.features};
      add_by_unit(p, b, b.gradient, x, g.features, sums + p.units * stride);
    } else {
      copy_rows(b.gradient, b.stride, g.hidden_gradient + block * kBlock * p.units, p.units, p.units);
    }
  }
}

}  // namespace
}  // namespace tsallis
