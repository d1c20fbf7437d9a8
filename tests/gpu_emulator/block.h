// Runs one block of a GPU kernel on the CPU. Each thread is a fiber, which runs until it must wait for others.
#pragma once

#include <array>
#include <cstdint>
#include <functional>

namespace quern::emulator {

struct Index {
  unsigned x, y, z;
};

inline constexpr int kThreads = 256;

// The order in which blocks, warps and lanes take their turns. A warp runs as far as it can before the next begins, so
// code that lacks a barrier gives different results in different orders.
enum class Order { kForward, kBackward, kShuffled };

// Returns null, or how the threads failed to meet.
const char* run_block(const std::function<void()>& body, int warp_lanes, Order order);

// For the body to call.
int current_thread();
void wait_for_block();
// Waits until every lane of the warp has brought its words, and returns them by lane.
using Brought = std::array<uint32_t, 6>;
const Brought* meet_warp(const Brought& own);

}  // namespace quern::emulator
