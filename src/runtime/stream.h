// Carries a job's results from the engine thread to the front end that asked for them.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>

namespace quern {

// What a job and its stream share, whatever their kind of event.
struct Channel {
  std::atomic<bool> cancelled = false;
  std::atomic<int64_t> unread = 0;  // the weight of the queued events

  std::mutex mutex;  // guards the rest, and the events
  std::condition_variable changed;
  bool closed = false;
  std::exception_ptr error;
};

template <class Event>
struct EventChannel : Channel {
  std::deque<std::pair<Event, int64_t>> events;

  void push(Event event, int64_t weight) {
    const std::lock_guard lock(mutex);
    events.emplace_back(std::move(event), weight);
    unread += weight;
    changed.notify_one();
  }
};

// The reading end, for one thread at a time. Destroying it cancels the job and waits for that, which takes at most a
// step.
template <class Event>
class Stream {
 public:
  explicit Stream(std::shared_ptr<EventChannel<Event>> channel) : channel_(std::move(channel)) {}
  Stream(Stream&&) noexcept = default;
  ~Stream() {
    if (!channel_) return;
    cancel();
    std::unique_lock lock(channel_->mutex);
    channel_->changed.wait(lock, [this] { return channel_->closed; });
  }

  // Waits for the next event. After the last, gives nothing, or throws the error that ended the job.
  std::optional<Event> next() {
    std::unique_lock lock(channel_->mutex);
    channel_->changed.wait(lock, [this] { return has_next(); });
    if (channel_->events.empty() && channel_->error) std::rethrow_exception(channel_->error);
    if (channel_->events.empty()) return std::nullopt;
    std::pair<Event, int64_t> first = std::move(channel_->events.front());
    channel_->events.pop_front();
    channel_->unread -= first.second;
    return std::move(first.first);
  }

  // Whether `next` would not wait.
  bool ready() const {
    const std::lock_guard lock(channel_->mutex);
    return has_next();
  }

  // The job ends within a step. Events up to then still arrive.
  void cancel() { channel_->cancelled = true; }

 private:
  bool has_next() const { return channel_->closed || !channel_->events.empty(); }

  std::shared_ptr<EventChannel<Event>> channel_;
};

}  // namespace quern
