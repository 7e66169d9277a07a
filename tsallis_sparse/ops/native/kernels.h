// The CPU kernels. Each does one range of rows on one thread. Matrices are row-major float32.
#pragma once

#include <cstdint>

namespace tsallis {

using Index = std::int64_t;

constexpr Index kBlock = 64;     // Nodes in a block; ROW_BLOCK in operator.py.
constexpr Index kMaxLanes = 16;  // A "padded" width is a multiple of this.

// y = A x.
struct Spmm {
  const std::int32_t* indptr;
  const std::int32_t* indices;
  const float* weights;  // Null where every entry is 1.
  const float* x;
  float* y;
  Index entries, columns, width;
};

// The input of z = (keep * relu(x W1)) W2.
struct Mlp {
  const float* x;             // [blocks, features, kBlock]
  const std::uint32_t* keep;  // [ceil(hidden / 32), blocks * kBlock] dropout bits, or null.
  Index blocks, features, hidden, classes;
};

// The mean Tsallis loss over `rows` rows of logits scale * z, and its gradient in z.
struct Loss {
  const float* z;
  const float* scale;  // One for each row.
  const std::int32_t* labels;
  float* gradient;
  float q;
  Index rows, classes;
};

struct Kernels {
  const char* name;
  void (*spmm)(const Spmm&, Index begin, Index end);
  // `scratch` holds (hidden + classes) * kBlock floats.
  void (*mlp)(const Mlp&, const float* w1, const float* w2, float* z, float* scratch,
              Index begin_block, Index end_block);
  // `weights` is W1 above W2's transpose, with hidden padded. Its gradient is added to `sums`.
  void (*mlp_gradient)(const Mlp&, const float* weights, const float* z_gradient, float* sums,
                       Index begin_block, Index end_block);
  // c = a b for a [rows, depth], and c += a^T b for a [depth, rows]. `width` is padded.
  void (*dot)(const float* a, const float* b, float* c, Index rows, Index depth, Index width);
  void (*add_transposed_dot)(const float* a, const float* b, float* c, Index rows, Index depth,
                             Index width);
  // Adds the rows' losses to sums[0], and their derivatives in q to sums[1].
  // `scratch` holds classes * kBlock floats.
  void (*tsallis)(const Loss&, double* sums, float* scratch, Index begin, Index end);
};

// kernels.cc is compiled once for each.
extern const Kernels portable, avx2, avx512;

}  // namespace tsallis
