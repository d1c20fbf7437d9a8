// Every kernel. The including file has supplied a vendor's few instructions.
//
// A kernel is a struct with its `Args`, the `Shared` memory of a block, and `run`, which each thread calls.
#pragma once

#include "backends/gpu/kernels/attention.h"
#include "backends/gpu/kernels/experts.h"
#include "backends/gpu/kernels/multiply.h"
#include "backends/gpu/kernels/recurrent.h"
#include "backends/gpu/kernels/rows.h"
#include "backends/gpu/kernels/select.h"

namespace quern::gpu {

template <class... Bodies>
struct KernelList {};

// In the order of `Kernel`.
using AllKernels = KernelList<Prepare, MultiplyNarrow, MultiplyWide, Combine, Blend, Gather, StoreKv, Attention,
                              Convolve, DeltaRule, Route, Mix, Select>;

}  // namespace quern::gpu
