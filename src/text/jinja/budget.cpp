#include "text/jinja/budget.h"

#include <utility>

#include "base/error.h"

namespace quern::jinja {
namespace {

constexpr size_t kStepsBetweenLooks = 1 << 20;

thread_local Budget* current = nullptr;
thread_local std::function<bool()> is_wanted;

}  // namespace

Budget::Budget(const Limits& limits) : limits_(limits), outer_(current) { current = this; }

Budget::~Budget() { current = outer_; }

void Budget::spend(size_t steps) {
  if (current == nullptr) return;
  if (steps > current->limits_.steps - current->steps_) {
    fail("rendering takes more than the limit of {} steps", current->limits_.steps);
  }
  const bool looks = current->steps_ % kStepsBetweenLooks + steps >= kStepsBetweenLooks;
  current->steps_ += steps;
  if (looks && is_wanted && !is_wanted()) fail("nobody waits for the result any more");
}

Budget::Watch::Watch(std::function<bool()> wanted) : outer_(std::exchange(is_wanted, std::move(wanted))) {}

Budget::Watch::~Watch() { is_wanted = std::move(outer_); }

void Budget::check_text_size(size_t bytes) {
  if (current != nullptr && bytes > current->limits_.text_bytes) {
    fail("a text is longer than the limit of {} bytes", current->limits_.text_bytes);
  }
}

void Budget::check_room(size_t bytes) {
  if (current != nullptr && bytes > current->limits_.memory_bytes - current->memory_) {
    fail("rendering needs more than the limit of {} bytes of memory", current->limits_.memory_bytes);
  }
}

Budget::Level::Level() {
  if (current == nullptr) return;
  spend();
  if (current->depth_ >= current->limits_.depth) fail("recursion is deeper than the limit of {}", current->depth_);
  ++current->depth_;
}

Budget::Level::~Level() {
  if (current != nullptr) --current->depth_;
}

Budget::Memory::Memory(size_t bytes) : budget_(current) { grow_to(bytes); }

Budget::Memory::~Memory() {
  if (budget_ != nullptr) budget_->memory_ -= bytes_;
}

void Budget::Memory::grow_to(size_t bytes) {
  if (budget_ == nullptr || bytes <= bytes_) return;
  check_room(bytes - bytes_);
  budget_->memory_ += bytes - bytes_;
  bytes_ = bytes;
}

}  // namespace quern::jinja
