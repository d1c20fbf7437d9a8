#include "gpu_emulator/block.h"

#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <numeric>
#include <random>

namespace quern::emulator {
namespace {

// Boost's fiber class unwinds stacks with exceptions, which AddressSanitizer cannot follow. These fibers never end.
using boost::context::detail::fcontext_t;
using boost::context::detail::jump_fcontext;
using boost::context::detail::transfer_t;

enum class State { kReady, kInWarp, kAtBarrier, kDone };

struct Fiber {
  fcontext_t context = nullptr;
  State state = State::kDone;
  int meetings = 0;
  alignas(64) char stack[256 << 10];
};

Fiber fibers[kThreads];
// A lane may be at its next meeting while others still read the last.
Brought brought[2][kThreads];
fcontext_t scheduler;
const std::function<void()>* task;
int current;
int lanes;

void yield(State state) {
  fibers[current].state = state;
  scheduler = jump_fcontext(scheduler, nullptr).fctx;
}

void serve(transfer_t from) {
  for (scheduler = from.fctx; true; yield(State::kDone)) (*task)();
}

// Returns the state in which all its lanes have stopped, or kReady if they differ.
State run_warp(const int* threads) {
  while (true) {
    for (const int* thread = threads; thread < threads + lanes; ++thread) {
      current = *thread;
      fibers[*thread].context = jump_fcontext(fibers[*thread].context, nullptr).fctx;
    }
    const State state = fibers[*threads].state;
    if (std::any_of(threads, threads + lanes, [state](int thread) { return fibers[thread].state != state; }))
      return State::kReady;
    if (state != State::kInWarp) return state;
  }
}

std::array<int, kThreads> turns(Order order) {
  std::array<int, kThreads> threads;
  std::iota(threads.begin(), threads.end(), 0);
  if (order == Order::kBackward) std::ranges::reverse(threads);
  if (order != Order::kShuffled) return threads;
  // Flipping the same bits of every number keeps a warp's lanes together.
  static std::minstd_rand random(1);
  const int flipped = random() % kThreads;
  for (int& thread : threads) thread ^= flipped;
  return threads;
}

}  // namespace

const char* run_block(const std::function<void()>& body, int warp_lanes, Order order) {
  task = &body;
  lanes = warp_lanes;
  for (Fiber& fiber : fibers) {
    if (fiber.context == nullptr || fiber.state != State::kDone)
      fiber.context = boost::context::detail::make_fcontext(std::end(fiber.stack), sizeof fiber.stack, serve);
    fiber.meetings = 0;
  }
  while (true) {
    const std::array<int, kThreads> threads = turns(order);
    const State state = run_warp(threads.data());
    if (state == State::kReady) return "the lanes of a warp went different ways";
    for (int first = lanes; first < kThreads; first += lanes) {
      if (run_warp(&threads[first]) != state) return "only some threads reached a barrier or an exchange";
    }
    if (state == State::kDone) return nullptr;
  }
}

int current_thread() { return current; }

void wait_for_block() { yield(State::kAtBarrier); }

const Brought* meet_warp(const Brought& own) {
  Brought* all = brought[fibers[current].meetings++ % 2];
  all[current] = own;
  yield(State::kInWarp);
  return all + current / lanes * lanes;
}

}  // namespace quern::emulator
