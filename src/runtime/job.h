#pragma once

#include <functional>

#include "engine/engine.h"
#include "runtime/metrics.h"
#include "runtime/stream.h"

namespace quern {

// Who a job is for. The functions run on the engine thread between steps, so they must be quick, and must not throw.
struct JobOptions {
  Owner owner = {};
  std::function<bool()> cancelled = [] { return false; };
  std::function<bool()> backlogged = [] {
    return false;
  };  // while true, the job gives its place in the batch to others
  std::function<void()> notify = [] {};  // its stream has new events, or has ended
  std::vector<float> adapter_scales;     // as in Request
};

// The work that one call of a front end gives the engine: any number of sequences. Only the engine thread touches it
// once it has started.
class Job {
 public:
  Job(Engine& engine, Metrics& metrics, JobOptions options, std::shared_ptr<Channel> channel)
      : engine_(engine), metrics_(metrics), options_(std::move(options)), channel_(std::move(channel)) {}
  virtual ~Job() = default;

  // Called between steps. Returns false once the stream has ended and the engine holds none of its requests.
  bool update();
  // Ends the job with this error. Only the first counts.
  void abort(std::exception_ptr error);
  void cancel() { channel_->cancelled = true; }
  bool paused() const { return paused_; }

 protected:
  // Submits what is due. Returns whether anything is left to submit later.
  virtual bool advance() = 0;

  // Whether another sequence may be submitted. A job with many inputs must not fill the engine's queue.
  bool has_room() const { return std::ssize(submitted_) < engine_.capacity().sequences; }
  // `request.on_finish` must be set, and is not called once the job has failed.
  void submit(Request request);

  template <class Event>
  void emit(EventChannel<Event>& channel, Event event, int64_t weight = 1) {
    channel.push(std::move(event), weight);
    has_news_ = true;
  }

  Engine& engine_;
  Metrics& metrics_;

 private:
  JobOptions options_;
  std::shared_ptr<Channel> channel_;
  std::vector<RequestId> submitted_;
  std::exception_ptr error_;
  bool paused_ = false;
  bool has_news_ = false;
};

}  // namespace quern
