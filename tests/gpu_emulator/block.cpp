#include "gpu_emulator/block.h"

#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <cstring>
#include <numeric>
#include <random>
#include <span>

namespace quern::emulator {

// Boost's fiber class unwinds stacks with exceptions, which AddressSanitizer cannot follow. These fibers never end.
using boost::context::detail::fcontext_t;
using boost::context::detail::jump_fcontext;
using boost::context::detail::transfer_t;

struct Fibers {
  enum class State { kReady, kInQuad, kInWarp, kAtBarrier, kHeld, kDone };

  struct Copy {
    void* to;
    const void* from;
    int bytes;
    int group;
  };

  struct Fiber {
    fcontext_t context = nullptr;
    State state = State::kDone;
    int meetings = 0;
    int quad_meetings = 0;
    int groups = 0;  // of copies, that have been committed
    std::vector<Copy> copies;
  };

  // Not a power of 2, so that the tops of the stacks fall in different sets of the CPU's cache.
  static constexpr int kStackBytes = (128 << 10) + 64 * 17;

  std::array<Fiber, kThreads> all;
  std::unique_ptr<char[]> stacks = std::make_unique_for_overwrite<char[]>(kThreads * kStackBytes);
  // A lane may be at its next meeting while others still read the last.
  Brought brought[2][kThreads];
  uint32_t brought_to_quad[2][kThreads];
};

namespace {

using State = Fibers::State;

std::vector<std::unique_ptr<Fibers>> idle_fibers;

// Of the block that is running.
Fibers* fibers;
const KernelRun* running;
void* shared_memory;
bool has_inputs;
fcontext_t scheduler;

Fibers::Fiber& own_fiber() { return fibers->all[current_thread]; }

void yield(State state) {
  own_fiber().state = state;
  scheduler = jump_fcontext(scheduler, nullptr).fctx;
}

void serve(transfer_t from) {
  for (scheduler = from.fctx; true; yield(State::kDone)) running->body(shared_memory);
}

// Returns the state in which all its lanes have stopped, kHeld if any is held, or kReady if they differ.
State run_warp(std::span<const int> threads) {
  const auto state_of = [](int thread) -> State& { return fibers->all[thread].state; };
  while (true) {
    for (const int thread : threads) {
      if (state_of(thread) != State::kReady && (state_of(thread) != State::kHeld || !has_inputs)) continue;
      current_thread = thread;
      own_fiber().context = jump_fcontext(fibers->all[thread].context, nullptr).fctx;
    }
    bool quads_met = false;
    for (size_t first = 0; first < threads.size(); first += 4) {
      if (std::ranges::count(threads.subspan(first, 4), State::kInQuad, state_of) < 4) continue;
      for (const int thread : threads.subspan(first, 4)) state_of(thread) = State::kReady;
      quads_met = true;
    }
    if (quads_met) continue;
    const State state = state_of(threads[0]);
    if (std::ranges::any_of(threads, [&](int thread) { return state_of(thread) != state; }))
      return std::ranges::count(threads, State::kHeld, state_of) > 0 ? State::kHeld : State::kReady;
    if (state != State::kInWarp) return state;
    for (const int thread : threads) state_of(thread) = State::kReady;
  }
}

std::vector<int> turns(Order order, int count) {
  std::vector<int> threads(count);
  std::iota(threads.begin(), threads.end(), 0);
  if (order == Order::kBackward) std::ranges::reverse(threads);
  if (order != Order::kShuffled) return threads;
  // Flipping the same bits of every number keeps a warp's lanes together.
  static std::minstd_rand random(1);
  const int flipped = random() % count;
  for (int& thread : threads) thread ^= flipped;
  return threads;
}

}  // namespace

Block::Block(const KernelRun& kernel, Index index)
    : kernel_(kernel), index_(index), shared_(kernel.shared_bytes, static_cast<char>(kUnwritten)) {
  if (idle_fibers.empty()) idle_fibers.push_back(std::make_unique<Fibers>());
  fibers_ = std::move(idle_fibers.back());
  idle_fibers.pop_back();
  char* top = fibers_->stacks.get();
  for (Fibers::Fiber& fiber : std::span(fibers_->all).first(kernel.threads)) {
    top += Fibers::kStackBytes;
    if (fiber.context == nullptr || fiber.state != State::kDone)
      fiber.context = boost::context::detail::make_fcontext(top, Fibers::kStackBytes, serve);
    fiber.state = State::kReady;
    fiber.meetings = fiber.quad_meetings = 0;
    fiber.copies.clear();
  }
}

Block::~Block() { idle_fibers.push_back(std::move(fibers_)); }

Block::Progress Block::advance(bool inputs_ready) {
  fibers = fibers_.get();
  running = &kernel_;
  shared_memory = shared_.data();
  has_inputs = inputs_ready;
  block_index = index_;
  grid_size = kernel_.grid;
  const std::vector<int> threads = turns(kernel_.order, kernel_.threads);
  std::vector<State> warps;
  for (int first = 0; first < kernel_.threads; first += kernel_.warp_lanes)
    warps.push_back(run_warp(std::span(threads).subspan(first, kernel_.warp_lanes)));
  if (std::ranges::count(warps, State::kHeld) > 0) return Progress::kHeld;
  if (std::ranges::count(warps, warps[0]) < std::ssize(warps)) fault_ = "only some threads reached a barrier";
  if (std::ranges::count(warps, State::kReady) > 0) fault_ = "the lanes of a warp went different ways";
  if (fault_ != nullptr) return Progress::kFailed;
  if (warps[0] == State::kDone) return Progress::kDone;
  for (const int thread : threads) fibers->all[thread].state = State::kReady;
  return Progress::kRunning;
}

void wait_for_block() { yield(State::kAtBarrier); }

void wait_for_inputs() {
  if (!has_inputs) yield(State::kHeld);
}

const Brought* meet_warp(const Brought& own) {
  Brought* all = fibers->brought[own_fiber().meetings++ % 2];
  all[current_thread] = own;
  yield(State::kInWarp);
  return all + current_thread / running->warp_lanes * running->warp_lanes;
}

const uint32_t* meet_quad(uint32_t own) {
  uint32_t* all = fibers->brought_to_quad[own_fiber().quad_meetings++ % 2];
  all[current_thread] = own;
  yield(State::kInQuad);
  return all + current_thread / 4 * 4;
}

void copy_async(void* to, const void* from, int bytes) {
  std::memset(to, kUnwritten, bytes);
  own_fiber().copies.push_back({to, from, bytes, own_fiber().groups});
}

void commit_copies() { ++own_fiber().groups; }

void wait_for_copies(int pending_groups) {
  Fibers::Fiber& fiber = own_fiber();
  const auto due = [&](const Fibers::Copy& copy) { return copy.group < fiber.groups - pending_groups; };
  for (const Fibers::Copy& copy : fiber.copies) {
    if (due(copy)) std::memcpy(copy.to, copy.from, copy.bytes);
  }
  std::erase_if(fiber.copies, due);
}

}  // namespace quern::emulator
