#pragma once

#include "runtime/runtime.h"
#include "server/client.h"

namespace quern::server {

// Queues work, which must not throw, for the output thread.
using PostOutput = std::function<void(std::function<void()>)>;

// Turns the stream of one job into one HTTP response. Once started, only the output thread touches it, so that
// formatting never delays a step.
class Responder : public std::enable_shared_from_this<Responder> {
 public:
  virtual ~Responder() = default;

  // Takes `client` over. Fails, and leaves it as it is, if there is no memory for the job and for `kept_bytes` of the
  // request.
  void start(Client& client, int64_t kept_bytes, int sequences, Runtime& runtime, const PostOutput& post);

 protected:
  // What the job holds before it starts, in an engine that runs this many sequences at once.
  virtual int64_t initial_bytes(int sequences) const = 0;
  virtual void submit(Runtime& runtime, JobOptions options) = 0;
  // Takes the events that are ready. Returns whether that has completed the response.
  virtual bool poll() = 0;

  void reserve_more(int64_t bytes) { reserve(client_.memory, client_.memory.bytes() + bytes); }
  void open_stream(const StreamFormat& format);
  // Throws if the client has left, since its job is then cancelled and the result is not whole.
  Exchange& exchange() const;

 private:
  void attempt(const std::function<bool()>& action);

  Client client_;
  bool streaming_ = false;
  std::atomic<bool> finished_ = false;  // the engine thread reads it too
};

}  // namespace quern::server
