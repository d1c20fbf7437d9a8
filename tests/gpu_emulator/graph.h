// Runs kernels one after another, with the overlaps that a GPU has.
#pragma once

#include <span>

#include "gpu_emulator/block.h"

namespace quern::emulator {

// Several blocks of a kernel take turns, a barrier at a time. Before a kernel runs, the first blocks of the next go as
// far as they can without its results. Returns null, or what went wrong.
const char* run_graph(std::span<const KernelRun> kernels);

}  // namespace quern::emulator
