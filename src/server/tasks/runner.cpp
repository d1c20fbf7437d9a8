#include "server/tasks/runner.h"

#include <algorithm>

namespace quern::server {
namespace {

// How often an otherwise idle engine looks whether a slow reader has caught up.
constexpr std::chrono::milliseconds kPausedPollTime{10};

}  // namespace

Runner::Runner(Engine& engine) : engine_(engine), thread_([this] { run(); }) {}

Runner::~Runner() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_one();
}

void Runner::add(std::shared_ptr<Task> task) {
  const std::lock_guard lock(mutex_);
  arrivals_.push_back(std::move(task));
  changed_.notify_one();
}

Metrics Runner::metrics() const {
  const std::lock_guard lock(mutex_);
  return published_;
}

void Runner::run() {
  for (bool busy = false; take_arrivals(busy);) {
    tend_tasks();
    busy = engine_has_work();
    if (busy) step();
  }
  for (const auto& task : tasks_) task->abandon({503, "the server is shutting down"});
  tend_tasks();
  while (engine_has_work()) step();
}

// Returns false when it is time to stop.
bool Runner::take_arrivals(bool busy) {
  const EngineStats stats = engine_.stats();
  metrics_.running = stats.running;
  metrics_.waiting = stats.waiting;
  metrics_.tokens_in_use = stats.tokens;
  metrics_.pool_tokens = int64_t{engine_.store().max_blocks(Pool::kPages)} * kPageTokens;
  metrics_.cached_bytes = stats.cached_bytes;
  metrics_.paused = std::ranges::count_if(tasks_, &Task::paused);

  std::unique_lock lock(mutex_);
  published_ = metrics_;
  const auto has_news = [this] { return stopping_ || !arrivals_.empty(); };
  if (!busy && tasks_.empty()) changed_.wait(lock, has_news);
  if (!busy) changed_.wait_for(lock, kPausedPollTime, has_news);
  std::ranges::move(arrivals_, std::back_inserter(tasks_));
  arrivals_.clear();
  return !stopping_;
}

void Runner::tend_tasks() {
  for (std::shared_ptr<Task>& task : tasks_) {
    if (!task->tend(engine_, metrics_)) task.reset();
  }
  std::erase(tasks_, nullptr);
}

void Runner::step() {
  const EngineStats stats = engine_.stats();
  ++metrics_.steps;
  metrics_.sequence_steps += std::max<int64_t>(stats.running, 1);
  try {
    engine_.step();
  } catch (const std::exception& error) {
    // A fault in the pass itself cannot be laid at one request's door.
    for (const auto& task : tasks_) task->abandon({500, error.what()});
  }
}

bool Runner::engine_has_work() const {
  const EngineStats stats = engine_.stats();
  return stats.running + stats.waiting > 0;
}

}  // namespace quern::server
