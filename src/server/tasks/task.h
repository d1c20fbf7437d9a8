#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/engine.h"
#include "server/http/http.h"
#include "server/metrics.h"
#include "server/request_log.h"

namespace quern::server {

// One HTTP request that is being served.
struct Client {
  std::shared_ptr<Exchange> exchange;
  Api api = Api::kLlama;
  Reservation memory;
  Reservation queue_slot;  // in the queue
  RequestLog log;
  Owner owner = {};
};

// The work that one HTTP request gives the engine: any number of sequences. Once it has been handed to the Runner, only
// the engine's thread touches it.
class Task : public std::enable_shared_from_this<Task> {
 public:
  virtual ~Task() = default;

  // Fails if the client's lease cannot cover the task, and `kept_bytes` for what it has kept of the request.
  void serve(Client client, int64_t kept_bytes, int sequences);

  // Called between steps. Returns whether the task has more to do.
  bool tend(Engine& engine, Metrics& metrics);
  bool paused() const { return paused_; }

  // Ends the task with an error for its client. Only the first counts.
  void abandon(HttpError error);

 protected:
  // What the task holds before it starts, in an engine that runs this many sequences at once.
  virtual int64_t initial_bytes(int sequences) const = 0;
  // Submits what is due. Returns false once it has answered the client.
  virtual bool advance() = 0;

  // Whether another sequence may be submitted. A request with many inputs must not fill the engine's queue.
  bool has_room() const { return std::ssize(submitted_) < engine_->capacity().sequences; }
  bool is_idle() const { return submitted_.empty(); }
  // The callbacks may throw, and are not called after the task has been abandoned.
  void submit(Request request);

  void hold_more(int64_t bytes);
  void open_events();
  // Whether the client is too far behind in reading. A task that finds it so is tended even while the engine is idle.
  bool must_pause();

  Exchange& exchange() const { return *client_.exchange; }
  Metrics& metrics() const { return *metrics_; }
  int context() const { return engine_->capacity().context; }

 private:
  template <class Action>
  void attempt(const Action& action);

  Client client_;
  Engine* engine_ = nullptr;
  Metrics* metrics_ = nullptr;
  std::vector<RequestId> submitted_;
  std::optional<HttpError> error_;
  bool streaming_ = false;
  bool paused_ = false;
};

}  // namespace quern::server
