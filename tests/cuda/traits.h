// Asks a handler for its traits in the way that XLA does when it registers one.
#include "xla/ffi/api/c_api.h"

extern "C" XLA_FFI_Handler_Traits traits_of(XLA_FFI_Handler* handler) {
  XLA_FFI_Metadata metadata = {XLA_FFI_Metadata_STRUCT_SIZE};
  XLA_FFI_Metadata_Extension question = {
      {XLA_FFI_Metadata_Extension_STRUCT_SIZE, XLA_FFI_Extension_Metadata}, &metadata};
  XLA_FFI_CallFrame frame = {XLA_FFI_CallFrame_STRUCT_SIZE, &question.extension_base};
  handler(&frame);
  return metadata.traits;
}
