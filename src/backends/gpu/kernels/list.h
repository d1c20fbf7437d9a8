// Every kernel. The including file has supplied a vendor's few instructions.
//
// A kernel is a struct with its `Args`, the `Shared` memory of a block, and `run`, which each thread calls. It may
// start while the kernels before it are still running. Until a thread has called `wait_for_inputs` it writes only
// shared memory, and reads only weights, the step's tables and its own op's state. No block ever waits for one of its
// own grid.
#pragma once

#include <utility>

#include "backends/gpu/kernels/attention.h"
#include "backends/gpu/kernels/convolution.h"
#include "backends/gpu/kernels/experts.h"
#include "backends/gpu/kernels/lookup.h"
#include "backends/gpu/kernels/matmul.h"
#include "backends/gpu/kernels/matvec.h"
#include "backends/gpu/kernels/recurrent.h"
#include "backends/gpu/kernels/rows.h"
#include "backends/gpu/kernels/top_k.h"

namespace quern::gpu {

template <class... Bodies>
struct KernelList {};

// A number that is never launched repeats another kernel.
template <TileSize kSize, LayoutId kId>
using MatmulFor = Matmul<kSize == kLargeTile && !has_large_tile(kId) ? kMediumTile : kSize, kId>;

// In the order of `Kernel`.
template <int... kMatmul>
using KernelsWith = KernelList<
    Quantize, Matvec, Reduce, Lookup, Elementwise, Blend, Gather, Heads, DecodeAttention<64>, DecodeAttention<128>,
    DecodeAttention<128, true>, PrefillAttention<64>, PrefillAttention<128>, PrefillAttention<128, true>, CausalConv1d,
    Recurrence<DeltaRule>, Recurrence<SelectiveScan>, Route, Mix, GroupBests, TopK,
    MatmulFor<static_cast<TileSize>(kMatmul / kLayoutCount), static_cast<LayoutId>(kMatmul % kLayoutCount)>...>;

template <int... kMatmul>
KernelsWith<kMatmul...> kernels_with(std::integer_sequence<int, kMatmul...>);

using AllKernels = decltype(kernels_with(std::make_integer_sequence<int, int{kTileSizeCount} * kLayoutCount>()));

}  // namespace quern::gpu
