// Compiled once for each instruction set, which the build names in TSALLIS_ISA.
#include "attention.h"
#include "dense.h"
#include "entries.h"
#include "layer.h"
#include "loss.h"
#include "sliced.h"
#include "sparse.h"
#include "tiled.h"

#define QUOTE(name) #name
#define NAME_OF(name) QUOTE(name)

namespace tsallis {

const Kernels TSALLIS_ISA = {
    NAME_OF(TSALLIS_ISA), spmm, entry_dots, attend, attention_row_gradient,
    attention_column_gradient, fill_stream, drain_stream, mlp, mlp_gradient, layer, layer_gradient,
    pack_panels, dot, add_transposed_dot, tsallis_loss, sliced_logits, sliced_loss};

}  // namespace tsallis
