// Runs the blocks of GPU kernels on the CPU. Each thread is a fiber, which runs until it must wait for others.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace quern::emulator {

struct Index {
  unsigned x, y, z;
};

inline constexpr int kThreads = 256;
// Memory that nothing has written reads as NaN, or as -1.
inline constexpr int kUnwritten = 0xFF;

// The order in which blocks, warps and lanes take their turns. A warp runs as far as it can before the next begins, so
// code that lacks a barrier gives different results in different orders.
enum class Order { kForward, kBackward, kShuffled };

struct KernelRun {
  std::function<void(void* shared)> body;
  Index grid;
  int shared_bytes;
  int warp_lanes;
  Order order;
  int threads = kThreads;  // a power of 2
};

struct Fibers;

// One block, from its start to its end.
class Block {
 public:
  enum class Progress { kRunning, kHeld, kDone, kFailed };

  Block(const KernelRun& kernel, Index index);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  // Up to the next barrier. Without `inputs_ready`, threads also stop where they wait for the kernel before.
  Progress advance(bool inputs_ready);
  // How its threads failed to meet.
  const char* fault() const { return fault_; }

 private:
  const KernelRun& kernel_;
  Index index_;
  std::vector<char> shared_;
  std::unique_ptr<Fibers> fibers_;
  const char* fault_ = nullptr;
};

// For the body to call.
inline int current_thread = 0;
inline Index block_index = {};
inline Index grid_size = {};
void wait_for_block();
void wait_for_inputs();
// Waits until every lane of the warp has brought its words, and returns them by lane.
using Brought = std::array<uint32_t, 6>;
const Brought* meet_warp(const Brought& own);
// The same for four neighbouring lanes and one word, whatever the others are doing.
const uint32_t* meet_quad(uint32_t own);

// A copy spoils its target at once, and arrives only when its thread waits for it.
void copy_async(void* to, const void* from, int bytes);
void commit_copies();
void wait_for_copies(int pending_groups);

}  // namespace quern::emulator
