// Reads XLA's buffers, for the CPU's handlers and the GPU's. calls.py gives them their shapes.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>

#include "kernels.h"
#include "xla/ffi/api/ffi.h"

// A handler takes its required operands, then the optional one, then its results.
// XLA asks it for its traits, which follow the binding.
#define EXPORT_HANDLER(name, function, binding, ...)                                      \
  extern "C" __attribute__((visibility("default"))) XLA_FFI_Error* tsallis_sparse_##name( \
      XLA_FFI_CallFrame* frame) {                                                         \
    static auto* handler = (binding).To(function, {__VA_ARGS__}).release();               \
    return handler->Call(frame);                                                          \
  }

#define RETURN_IF_FAILED(check) \
  if (ffi::Error error = (check); error.failure()) return error

namespace tsallis {

namespace ffi = xla::ffi;
using Reals = ffi::Buffer<ffi::F32>;
using Integers = ffi::Buffer<ffi::S32>;
using Offsets = ffi::Buffer<ffi::U16>;
using Flags = ffi::Buffer<ffi::PRED>;
using Output = ffi::Result<Reals>;

template <class T>
const T* optional_operand(ffi::RemainingArgs rest) {
  return rest.empty() ? nullptr : static_cast<T*>(rest.get<ffi::AnyBuffer>(0)->untyped_data());
}

inline Spmm spmm_operands(Integers indptr, Integers indices, Reals x, ffi::RemainingArgs weights,
                          Output y) {
  return {indptr.typed_data(), indices.typed_data(),    optional_operand<float>(weights),
          x.typed_data(),      y->typed_data(),         indices.dimensions()[0],
          x.dimensions()[0],   x.dimensions()[1]};
}

inline Mlp mlp_operands(Reals x, Reals weights, Reals z, ffi::RemainingArgs keep) {
  return {x.typed_data(),    optional_operand<std::uint32_t>(keep), x.dimensions()[0],
          x.dimensions()[1], weights.dimensions()[1],               z.dimensions()[1]};
}

// XLA checks the types of the required operands, and nothing of an optional one.
inline ffi::Error check_optional(ffi::RemainingArgs rest, const char* rule, ffi::DataType type,
                                 std::initializer_list<Index> shape) {
  if (rest.empty()) return ffi::Error::Success();
  if (const auto given = rest.get<ffi::AnyBuffer>(0); rest.size() == 1 && given.has_value()) {
    const auto sizes = given->dimensions();
    const bool fits = std::equal(sizes.begin(), sizes.end(), shape.begin(), shape.end());
    if (fits && given->element_type() == type) return ffi::Error::Success();
  }
  std::string sizes;
  for (const Index size : shape) sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
  return ffi::Error::InvalidArgument(std::string(rule) + " array of shape [" + sizes + "]");
}

inline ffi::Error check_weights(Index entries, ffi::RemainingArgs weights) {
  return check_optional(weights, "the edge weights must be one float32", ffi::F32, {entries});
}

inline ffi::Error check_keep(Index units, Index blocks, ffi::RemainingArgs keep) {
  return check_optional(keep, "the dropout bits must be one uint32", ffi::U32,
                        {(units + 31) / 32, blocks * kBlock});
}

// `Context` is where the work runs: a thread pool or a CUDA stream.
template <class Context, class First, class Second>
auto three_operands() {
  return ffi::Ffi::Bind()
      .Ctx<Context>()
      .template Arg<First>()
      .template Arg<Second>()
      .template Arg<Reals>()
      .RemainingArgs()
      .template Ret<Reals>();
}

}  // namespace tsallis
