// Stands in for CUDA, so that gpu.cu runs on a CPU. It checks arithmetic and indexing, not speed.
// A block's threads take turns, each running until it has to wait, so a missing barrier shows.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "xla/ffi/api/ffi.h"

#define __global__
#define __device__
#define __shared__ static

struct dim3 {
  unsigned x, y;
  dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}
};
static dim3 gridDim, blockDim, blockIdx, threadIdx;

using cudaStream_t = struct Stream*;
using cudaError_t = const char*;
struct cudaFuncAttributes {};
static thread_local cudaError_t last_error;

inline cudaError_t cudaGetLastError() { return std::exchange(last_error, nullptr); }
inline const char* cudaGetErrorString(cudaError_t error) { return error; }
inline cudaError_t cudaSetDevice(int card) { return card ? "invalid device ordinal" : nullptr; }
template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, Kernel) { return nullptr; }

template <>
struct xla::ffi::CtxDecoding<xla::ffi::PlatformStream<cudaStream_t>> {
  using Type = cudaStream_t;
  template <class... Unused>
  static std::optional<Type> Decode(Unused&&...) { return Type{}; }
};

namespace emulated {

constexpr unsigned kWarp = 32, kMaxThreads = 1024;
static ucontext_t scheduler, threads[kMaxThreads];
alignas(64) static char stacks[kMaxThreads][1 << 16];
static unsigned long at_block_barrier, at_warp_barrier[kMaxThreads / kWarp], progress;
static std::vector<bool> finished;
static std::function<void()> kernel;
static std::mutex one_at_a_time;

inline void barrier(unsigned long& arrivals, unsigned size) {
  const unsigned long everyone = (arrivals++ / size + 1) * size;
  for (++progress; arrivals < everyone;) swapcontext(&threads[threadIdx.x], &scheduler);
}

inline void run_block() {
  finished.assign(blockDim.x, false);
  for (unsigned t = 0; t < blockDim.x; ++t) {
    getcontext(&threads[t]);
    threads[t].uc_stack.ss_sp = stacks[t], threads[t].uc_stack.ss_size = sizeof stacks[t];
    threads[t].uc_link = &scheduler;
    makecontext(&threads[t], [] { kernel(), finished[threadIdx.x] = true, ++progress; }, 0);
  }
  while (std::count(finished.begin(), finished.end(), false)) {
    progress = 0;
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
      if (!finished[threadIdx.x]) swapcontext(&scheduler, &threads[threadIdx.x]);
    }
    if (!progress) std::fputs("some threads never reach a barrier\n", stderr), std::abort();
  }
}

// kernel<<<grid, block, 0, stream>>>(a, b) becomes kernel * Launch(grid, block, 0, stream)(a, b).
struct Launch {
  dim3 grid, block;
  Launch(dim3 grid, dim3 block, int, cudaStream_t) : grid(grid), block(block) {}
  template <class... Arguments>
  auto operator()(Arguments... arguments) { return std::pair(*this, std::tuple(arguments...)); }
};

template <class... Parameters, class Arguments>
void operator*(void (*function)(Parameters...), std::pair<Launch, Arguments> call) {
  const auto [grid, block] = call.first;
  if (!grid.x || !grid.y || grid.y > 65535 || block.x > kMaxThreads) {
    last_error = "invalid configuration argument";
    return;
  }
  const std::lock_guard lock(one_at_a_time);
  gridDim = grid, blockDim = block, kernel = [&] { std::apply(function, call.second); };
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) run_block();
  }
}

// What `read` makes of the values that the threads of this warp offer.
template <class T, class Read>
auto exchange(T value, Read read) {
  static T offered[kMaxThreads];
  const unsigned warp = threadIdx.x / kWarp;
  offered[threadIdx.x] = value;
  barrier(at_warp_barrier[warp], kWarp);
  const auto result = read(offered + warp * kWarp);
  barrier(at_warp_barrier[warp], kWarp);
  return result;
}

}  // namespace emulated

using std::min;
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline void __syncthreads() { emulated::barrier(emulated::at_block_barrier, blockDim.x); }
inline void __syncwarp() { emulated::barrier(emulated::at_warp_barrier[threadIdx.x / 32], 32); }

template <class T>
T __ldcs(const T* from) { return *from; }

template <class T>
T __shfl_sync(unsigned, T value, int lane) {
  return emulated::exchange(value, [=](const T* warp) { return warp[lane]; });
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip) {
  return __shfl_sync(mask, value, (threadIdx.x % 32) ^ flip);
}

inline unsigned __ballot_sync(unsigned, bool vote) {
  return emulated::exchange(vote, [](const bool* warp) {
    unsigned bits = 0;
    for (int lane = 0; lane < 32; ++lane) bits |= unsigned{warp[lane]} << lane;
    return bits;
  });
}
