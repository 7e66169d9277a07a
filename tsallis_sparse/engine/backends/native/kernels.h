// The CPU kernels. Each does one range of rows on one thread. Matrices are row-major float32.
#pragma once

#include <cstdint>

namespace tsallis {

using Index = std::int64_t;

constexpr Index kBlock = 64;     // Nodes in a block; ROW_BLOCK in interface.py.
constexpr Index kMaxLanes = 16;  // A "padded" width is a multiple of this.

// Static, like all that the kernels inline: each instruction set must keep its own copy.
static inline Index padded(Index width) { return (width + kMaxLanes - 1) / kMaxLanes * kMaxLanes; }
static inline Index grouped(Index units) { return (units + kBlock - 1) / kBlock * kBlock; }

// y = A x.
struct Spmm {
  const std::int32_t* indptr;
  const std::int32_t* indices;
  const float* weights;  // Null where every entry is 1.
  const float* x;
  float* y;
  Index entries, columns, width;
};

// dots[entry] = left[rows[entry]] . right[columns[entry]].
struct EntryDots {
  const std::int32_t *rows, *columns;
  const float *left, *right;
  float* dots;
  Index width;
};

// For each head, y = softmax(leaky_relu(row_scores + column_scores)) x over the entries of a row.
struct Attention {
  const std::int32_t *indptr, *indices;         // Of the transpose, for the gradient.
  const float *row_scores, *column_scores, *x;  // [nodes, heads], and x is [nodes, heads, width].
  float *y, *y_slope;                           // The second is y's derivative in its row's score.
  float *largest, *scale;                       // An entry's share is e^(score - largest) scale.
  Index entries, heads, width;
  float slope;
};

// The gradient of each. `packed`, [rows, 4, heads], brings together what an entry needs of its row.
struct AttentionGradient {
  const float* y;
  float *row_scores, *column_scores, *x, *packed;
};

// y = A x, where blocks of rows and of columns cut A into tiles. See tiled.py.
struct Tiled {
  const std::int32_t *row_bounds, *column_bounds;  // Where each block begins, and the last ends.
  const std::int32_t *starts, *places;  // Of each tile: among the entries, and in the stream.
  const std::uint16_t *rows, *columns;  // Of each entry, inside its blocks.
  const float* weights;                 // Null where every entry is 1.
  const float* x;
  float *y, *stream;
  Index row_blocks, column_blocks, row_stride, column_stride, width;  // The strides count tiles.
};

// The input of z = (keep * relu(x W1)) W2.
struct Mlp {
  const float* x;             // [blocks, features, kBlock]
  const std::uint32_t* keep;  // [ceil(hidden / 32), blocks * kBlock] dropout bits, or null.
  Index blocks, features, hidden, classes;
};

// The input of z = (keep * relu(hidden)) W, where W is [grouped(units), padded(outputs)].
struct Layer {
  const float* hidden;        // [blocks * kBlock, units]
  const std::uint32_t* keep;  // As in Mlp.
  Index blocks, units, outputs;
};

// An odd number of cache lines, so that a column of a block does not fall into a few cache sets.
static inline Index block_stride(const Layer& p) { return grouped(p.units) + kMaxLanes; }
static inline Index scratch_floats(const Layer& p) {
  return (2 * kBlock + 4) * block_stride(p) + kBlock * padded(p.outputs);
}
constexpr Index kPartialSums = kBlock * kBlock * kMaxLanes;

// With `x`, hidden = x W1, and the gradient goes on to W1. Otherwise it ends in `hidden_gradient`.
struct LayerGradient {
  const float *w, *w_transposed, *z_gradient;
  const float* x;  // [blocks * kBlock, features], with features padded.
  float* hidden_gradient;
  Index features;
};

// The mean Tsallis loss over `rows` rows of logits scale * z, and its gradient in z.
struct Loss {
  const float* z;
  const float* scale;  // One for each row.
  const std::int32_t* labels;
  float* gradient;
  float* log_p;  // Null, or where each label's log probability goes.
  float q;
  Index rows, classes;
};

constexpr Index kSlice = 16;  // SLICE in interface.py.
constexpr int kMaxSlicedFeatures = 17, kMaxSlicedClasses = 16;

// A target's logits are the sum over its entries x of relu(x W1) W2, plus the bias.
struct Sliced {
  const float* entries;        // [rows, features, kSlice]
  const std::int32_t* starts;  // Each slice's first row, and the end of the last.
  const bool* is_hub;          // Of each slice. A hub's entries fill all lanes, and its label the first.
  const float *w1, *w2, *bias;
  Index slices, features, hidden, classes;
};

static inline Index weight_count(const Sliced& p) {
  return p.hidden * (p.features + p.classes) + p.classes;
}
static inline Index unit_floats(const Sliced& p) { return p.hidden * (1 + p.features) * kSlice; }
static inline Index scratch_floats(const Sliced& p) {
  return unit_floats(p) + p.classes * kBlock + weight_count(p) * kMaxLanes;
}

// Sums over the targets of neighbouring slices, with each log p taken less `reference`.
struct Run {
  Index end;
  float reference;                        // 0, unless the loss is balanced.
  float rows, weights, loss, q_gradient;  // A row's weight is p^(1 - q).
};

struct Kernels {
  const char* name;
  void (*spmm)(const Spmm&, Index begin, Index end);
  void (*entry_dots)(const EntryDots&, Index begin, Index end);
  void (*attend)(const Attention&, Index begin, Index end);
  // All rows come before any column.
  void (*attention_row_gradient)(const Attention&, const AttentionGradient&, Index begin, Index end);
  void (*attention_column_gradient)(const Attention&, const AttentionGradient&, Index begin,
                                    Index end);
  // All of the stream is filled before any of it is drained.
  void (*fill_stream)(const Tiled&, Index column_block);
  void (*drain_stream)(const Tiled&, Index row_block);
  // `scratch` holds (hidden + classes) * kBlock floats.
  void (*mlp)(const Mlp&, const float* w1, const float* w2, float* z, float* scratch,
              Index begin_block, Index end_block);
  // `weights` is W1 above W2's transpose, with hidden padded. Its gradient is added to `sums`.
  void (*mlp_gradient)(const Mlp&, const float* weights, const float* z_gradient, float* sums,
                       Index begin_block, Index end_block);
  // Both take scratch_floats() zeros. The gradient of W, [units, padded(outputs)], is added to
  // `sums`, and that of W1's transpose after it. `partial_sums` holds kPartialSums floats.
  void (*layer)(const Layer&, const float* w, float* z, float* scratch, Index begin_block,
                Index end_block);
  void (*layer_gradient)(const Layer&, const LayerGradient&, float* sums, float* scratch,
                         float* partial_sums, Index begin_block, Index end_block);
  // Lays out b, [depth, width], for `dot`.
  void (*pack_panels)(const float* b, float* panels, Index depth, Index width);
  // c = a b for a [rows, depth], and c += a^T b for a [depth, rows]. `width` is padded.
  void (*dot)(const float* a, const float* panels, float* c, Index rows, Index depth, Index width);
  void (*add_transposed_dot)(const float* a, const float* b, float* c, Index rows, Index depth,
                             Index width);
  // Adds the rows' losses to sums[0], and their derivatives in q to sums[1].
  // `scratch` holds classes * kBlock floats.
  void (*tsallis)(const Loss&, double* sums, float* scratch, Index begin, Index end);
  // Both take scratch_floats(), and a range of slices.
  void (*sliced_logits)(const Sliced&, float* logits, float* scratch, Index begin, Index end);
  // It takes at least one slice, and may stop early; a balanced run has only one label. `gradient`
  // gets the sum's: in W1's transpose, then in W2, then in the bias.
  Run (*sliced_loss)(const Sliced&, const std::int32_t* labels, float q, bool balanced,
                     float* gradient, float* scratch, Index begin, Index end);
};

// kernels.cc is compiled once for each.
extern const Kernels portable, avx2, avx512;

}  // namespace tsallis
