#include "gpu_emulator/graph.h"

#include <list>

namespace quern::emulator {
namespace {

constexpr size_t kResidentBlocks = 3;

class Grid {
 public:
  explicit Grid(const KernelRun& kernel) : kernel_(kernel), blocks_(kernel.grid.x * kernel.grid.y * kernel.grid.z) {}

  // Until every block has ended, or those that have started are all held.
  const char* run(bool inputs_ready) {
    for (bool moved = true; moved;) {
      while (resident_.size() < kResidentBlocks && started_ < blocks_) resident_.emplace_back(kernel_, next_index());
      moved = false;
      for (auto block = resident_.begin(); block != resident_.end();) {
        const Block::Progress progress = block->advance(inputs_ready);
        if (progress == Block::Progress::kFailed) return block->fault();
        moved |= progress != Block::Progress::kHeld;
        block = progress == Block::Progress::kDone ? resident_.erase(block) : std::next(block);
      }
    }
    return nullptr;
  }

 private:
  Index next_index() {
    const unsigned turn = started_++;
    const unsigned block = kernel_.order == Order::kForward    ? turn
                           : kernel_.order == Order::kBackward ? blocks_ - 1 - turn
                                                               : (turn * uint64_t{1'000'003} + 1) % blocks_;
    const Index& size = kernel_.grid;
    return {block % size.x, block / size.x % size.y, block / size.x / size.y};
  }

  const KernelRun& kernel_;
  unsigned blocks_;
  unsigned started_ = 0;
  std::list<Block> resident_;
};

}  // namespace

const char* run_graph(std::span<const KernelRun> kernels) {
  for (const KernelRun& kernel : kernels) {
    const auto [x, y, z] = kernel.grid;
    if (x < 1 || y < 1 || z < 1 || y > 65535 || z > 65535) return "a grid is out of range";
  }
  std::list<Grid> grids(kernels.begin(), kernels.end());
  for (; !grids.empty(); grids.pop_front()) {
    if (const char* fault = grids.size() > 1 ? std::next(grids.begin())->run(false) : nullptr) return fault;
    if (const char* fault = grids.front().run(true)) return fault;
  }
  return nullptr;
}

}  // namespace quern::emulator
