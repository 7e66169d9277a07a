// The kernels on a GPU. No sum uses atomics, so each has the same order on every run.
#include <cuda_runtime.h>

#include <type_traits>

#include "operands.h"

namespace tsallis {
namespace {

constexpr int kWarp = 32, kThreads = 256;
constexpr unsigned kWholeWarp = 0xffffffff;
constexpr int kLongRow = 64;  // From this length on, a whole warp shares a row.
constexpr int kMaxWidth = 16;  // Of features and of classes; _GPU_MAX_WIDTH in calls.py.

template <int N>
struct alignas(4 * N) Floats {
  float at[N];
};

// Adds entries first, first + stride, ... below `stop`, for N columns of x.
template <int N>
__device__ Floats<N> sum_entries(const Spmm& p, Index first, Index stop, int stride, int column) {
  Floats<N> sum = {};
#pragma unroll 4
  for (Index entry = first; entry < stop; entry += stride) {
    // The matrix is read once: streaming it leaves the cache to x.
    const float* row = p.x + __ldcs(p.indices + entry) * p.width;
    const Floats<N> term = *reinterpret_cast<const Floats<N>*>(row + column);
    const float weight = p.weights ? __ldcs(p.weights + entry) : 1.0f;
    for (int i = 0; i < N; ++i) sum.at[i] += weight * term.at[i];
  }
  return sum;
}

// A thread makes N adjacent numbers of y.
template <int N>
__global__ void spmm_kernel(const Spmm p, Index rows) {
  const Index thread = Index{blockIdx.x} * kThreads + threadIdx.x;
  const int pieces = p.width / N, lane = threadIdx.x % kWarp;
  const Index row = pieces == 1 ? thread : thread / pieces;
  const int column = (thread - row * pieces) * N;
  const int first = row < rows ? p.indptr[row] : 0, stop = row < rows ? p.indptr[row + 1] : 0;
  const bool is_long = stop - first >= kLongRow && pieces < kWarp;
  Floats<N> sum = sum_entries<N>(p, first, is_long ? first : stop, 1, column);
  for (unsigned todo = __ballot_sync(kWholeWarp, is_long); todo; todo &= todo - 1) {
    const int owner = __ffs(todo) - 1;
    Floats<N> shared = sum_entries<N>(p, Index{__shfl_sync(kWholeWarp, first, owner)} + lane,
                                      __shfl_sync(kWholeWarp, stop, owner), kWarp,
                                      __shfl_sync(kWholeWarp, column, owner));
    for (int i = 0; i < N; ++i) {
      for (int step = kWarp / 2; step; step /= 2) {
        shared.at[i] += __shfl_xor_sync(kWholeWarp, shared.at[i], step);
      }
    }
    if (lane == owner) sum = shared;
  }
  if (row < rows) reinterpret_cast<Floats<N>*>(p.y)[thread] = sum;
}

// F and K are the numbers of features and classes, rounded up. The rest are zeros.
template <int N>
struct alignas(16) Row {
  float at[N];
};

template <int N>
__device__ Row<N> load_row(const float* from, Index stride, int count) {
  Row<N> row;
#pragma unroll
  for (int i = 0; i < N; ++i) row.at[i] = i < count ? from[i * stride] : 0.0f;
  return row;
}

template <int N>
__device__ float inner(const Row<N>& a, const Row<N>& b) {
  float sum = a.at[0] * b.at[0];
#pragma unroll
  for (int i = 1; i < N; ++i) sum += a.at[i] * b.at[i];
  return sum;
}

template <int N>
__device__ void add_scaled(Row<N>& sum, float scale, const Row<N>& row) {
#pragma unroll
  for (int i = 0; i < N; ++i) sum.at[i] += scale * row.at[i];
}

// A warp takes a block of nodes, two a thread, past the weights of 32 hidden units at a time.
template <int F, int K, bool Dropout>
__global__ void mlp_kernel(const Mlp p, const float* w1, const float* w2, float* z) {
  constexpr int kNodes = kBlock / kWarp;
  __shared__ Row<F> into[kWarp];
  __shared__ Row<K> out_of[kWarp];
  const Index own_block = Index{blockIdx.x} * (kThreads / kWarp) + threadIdx.x / kWarp;
  const Index block = min(own_block, p.blocks - 1);
  const int lane = threadIdx.x % kWarp;
  Row<F> x[kNodes];
  Row<K> sums[kNodes] = {};
  for (int n = 0; n < kNodes; ++n) {
    x[n] = load_row<F>(p.x + block * p.features * kBlock + n * kWarp + lane, kBlock, p.features);
  }
  for (int first = 0; first < p.hidden; first += kWarp) {
    __syncthreads();
    if (const int h = first + lane; threadIdx.x < kWarp) {
      into[lane] = load_row<F>(w1 + h, p.hidden, h < p.hidden ? p.features : 0);
      out_of[lane] = load_row<K>(w2 + h * p.classes, 1, h < p.hidden ? p.classes : 0);
    }
    __syncthreads();
    unsigned keep[kNodes] = {};
    for (int n = 0; Dropout && n < kNodes; ++n) {
      keep[n] = p.keep[(first / kWarp * p.blocks + block) * kBlock + n * kWarp + lane];
    }
#pragma unroll 8
    for (int h = 0; h < kWarp; ++h) {
      for (int n = 0; n < kNodes; ++n) {
        const float unit = inner(x[n], into[h]);
        const bool off = unit < 0 || (Dropout && !(keep[n] >> h & 1));  // A NaN stays.
        add_scaled(sums[n], off ? 0.0f : unit, out_of[h]);
      }
    }
  }
  for (int n = 0; own_block < p.blocks && n < kNodes; ++n) {
    float* row = z + (block * kBlock + n * kWarp + lane) * p.classes;
    if (p.classes == K) {
      *reinterpret_cast<Row<K>*>(row) = sums[n];
    } else {
#pragma unroll
      for (int k = 0; k < K; ++k) {
        if (k < p.classes) row[k] = sums[n].at[k];
      }
    }
  }
}

// A warp is one part of the gradient, and each of its threads one hidden unit, whose weights
// and sums stay in registers while the nodes pass by in shared memory.
template <int F, int K, bool Dropout>
__global__ void mlp_gradient_kernel(const Mlp p, const float* weights, const float* z_gradient,
                                    float* parts) {
  __shared__ Row<F> x[kBlock];
  __shared__ Row<K> g[kBlock];
  const int lane = threadIdx.x, h = blockIdx.y * kWarp + lane;
  const int features = h < p.hidden ? p.features : 0, classes = h < p.hidden ? p.classes : 0;
  const Row<F> into = load_row<F>(weights + h, p.hidden, features);
  const Row<K> out_of = load_row<K>(weights + p.features * p.hidden + h, p.hidden, classes);
  Row<F> into_sum = {};
  Row<K> out_of_sum = {};
  for (Index block = blockIdx.x; block < p.blocks; block += gridDim.x) {
    __syncwarp();
    for (int n = lane; n < kBlock; n += kWarp) {
      x[n] = load_row<F>(p.x + block * p.features * kBlock + n, kBlock, p.features);
      g[n] = load_row<K>(z_gradient + (block * kBlock + n) * p.classes, 1, p.classes);
    }
    __syncwarp();
#pragma unroll 8
    for (int n = 0; n < kBlock; ++n) {
      const Row<F> node = x[n];
      const Row<K> pull = g[n];
      const float unit = inner(node, into), unit_gradient = inner(pull, out_of);
      const bool kept = !Dropout || p.keep[(blockIdx.y * p.blocks + block) * kBlock + n] >> lane & 1;
      if (unit > 0 && kept) {
        add_scaled(into_sum, unit_gradient, node);
        add_scaled(out_of_sum, unit, pull);
      }
    }
  }
  float* sums = parts + blockIdx.x * (p.features + p.classes) * p.hidden + h;
#pragma unroll
  for (int f = 0; f < F; ++f) {
    if (f < features) sums[f * p.hidden] = into_sum.at[f];
  }
#pragma unroll
  for (int k = 0; k < K; ++k) {
    if (k < classes) sums[(p.features + k) * p.hidden] = out_of_sum.at[k];
  }
}

template <class Body>
void with_rounded(Index width, Body body) {
  if (width <= 4) return body(std::integral_constant<int, 4>{});
  if (width <= 8) return body(std::integral_constant<int, 8>{});
  body(std::integral_constant<int, kMaxWidth>{});
}

template <class Body>
void with_shape(const Mlp& p, Body body) {
  with_rounded(p.features, [&](auto f) {
    with_rounded(p.classes, [&](auto k) {
      p.keep ? body(f, k, std::true_type{}) : body(f, k, std::false_type{});
    });
  });
}

ffi::Error check_mlp(const Mlp& p, ffi::RemainingArgs keep) {
  if (p.features <= kMaxWidth && p.classes <= kMaxWidth) return check_keep(p.hidden, p.blocks, keep);
  return ffi::Error::InvalidArgument("too many features or classes for the fused GPU kernels");
}

unsigned grid_for(Index threads) { return (threads + kThreads - 1) / kThreads; }

ffi::Error launch_status() {
  const cudaError_t error = cudaGetLastError();
  return error ? ffi::Error::Internal(cudaGetErrorString(error)) : ffi::Error::Success();
}

ffi::Error spmm(cudaStream_t stream, Integers indptr, Integers indices, Reals x,
                ffi::RemainingArgs weights, Output y) {
  const Spmm p = spmm_operands(indptr, indices, x, weights, y);
  RETURN_IF_FAILED(check_weights(p.entries, weights));
  const Index rows = y->dimensions()[0], numbers = rows * p.width;
  if (!numbers) return ffi::Error::Success();
  const auto addresses = reinterpret_cast<std::uintptr_t>(p.x) | reinterpret_cast<std::uintptr_t>(p.y);
  if (p.width % 4 == 0 && addresses % 16 == 0) {
    spmm_kernel<4><<<grid_for(numbers / 4), kThreads, 0, stream>>>(p, rows);
  } else {
    spmm_kernel<1><<<grid_for(numbers), kThreads, 0, stream>>>(p, rows);
  }
  return launch_status();
}

ffi::Error mlp(cudaStream_t stream, Reals x, Reals w1, Reals w2, ffi::RemainingArgs keep,
               Output z) {
  const Mlp p = mlp_operands(x, w1, *z, keep);
  RETURN_IF_FAILED(check_mlp(p, keep));
  with_shape(p, [&](auto f, auto k, auto dropout) {
    mlp_kernel<decltype(f)::value, decltype(k)::value, decltype(dropout)::value>
        <<<grid_for(p.blocks * kWarp), kThreads, 0, stream>>>(p, w1.typed_data(), w2.typed_data(),
                                                              z->typed_data());
  });
  return launch_status();
}

ffi::Error mlp_gradient(cudaStream_t stream, Reals x, Reals weights, Reals z_gradient,
                        ffi::RemainingArgs keep, Output parts) {
  const Mlp p = mlp_operands(x, weights, z_gradient, keep);
  RETURN_IF_FAILED(check_mlp(p, keep));
  const dim3 grid(parts->dimensions()[0], (p.hidden + kWarp - 1) / kWarp);
  with_shape(p, [&](auto f, auto k, auto dropout) {
    mlp_gradient_kernel<decltype(f)::value, decltype(k)::value, decltype(dropout)::value>
        <<<grid, kWarp, 0, stream>>>(p, weights.typed_data(), z_gradient.typed_data(),
                                     parts->typed_data());
  });
  return launch_status();
}

using Stream = ffi::PlatformStream<cudaStream_t>;

// A CUDA graph may replay these handlers: each only launches a kernel on XLA's stream, chosen by
// its buffers' shapes and addresses. None allocates, waits, or reads the card's memory on the host.
constexpr auto kInGraphs = ffi::Traits::kCmdBufferCompatible;

}  // namespace

EXPORT_HANDLER(spmm, spmm, (three_operands<Stream, Integers, Integers>()), kInGraphs)
EXPORT_HANDLER(mlp, mlp, (three_operands<Stream, Reals, Reals>()), kInGraphs)
EXPORT_HANDLER(mlp_gradient, mlp_gradient, (three_operands<Stream, Reals, Reals>()), kInGraphs)

// Null if the kernels can run on this card. A driver may refuse them, or have no code for it.
extern "C" __attribute__((visibility("default"))) const char* tsallis_why_not_on(int card) {
  cudaFuncAttributes unused;
  cudaError_t error = cudaSetDevice(card);
  if (!error) error = cudaFuncGetAttributes(&unused, spmm_kernel<1>);
  return error ? cudaGetErrorString(error) : nullptr;
}

}  // namespace tsallis
