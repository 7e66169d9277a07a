// Reads XLA's buffers, for the CPU's handlers and the GPU's. calls.py gives them their shapes.
#pragma once

#include "kernels.h"
#include "xla/ffi/api/ffi.h"

// A handler takes its required operands, then the optional one, then its results.
#define EXPORT_HANDLER(name, function, binding) \
  extern "C" __attribute__((visibility("default"))) XLA_FFI_Error* tsallis_sparse_##name( \
      XLA_FFI_CallFrame* frame) {                                                         \
    static auto* handler = (binding).To(function).release();                              \
    return handler->Call(frame);                                                          \
  }

namespace tsallis {

namespace ffi = xla::ffi;
using Reals = ffi::Buffer<ffi::F32>;
using Integers = ffi::Buffer<ffi::S32>;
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
