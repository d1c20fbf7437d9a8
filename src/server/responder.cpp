#include "server/responder.h"

namespace quern::server {
namespace {

// The gap between the two keeps a slow reader's sequence from leaving and joining the batch at every token.
constexpr int64_t kPauseBacklog = 64 << 10;
constexpr int64_t kResumeBacklog = 16 << 10;

}  // namespace

void Responder::start(Client& client, int64_t kept_bytes, int sequences, Runtime& runtime, const PostOutput& post) {
  reserve(client.memory, kept_bytes + initial_bytes(sequences) + 2 * kPauseBacklog);
  const std::shared_ptr<void> ticket = client.ticket;
  client_ = std::exchange(client, {.ticket = ticket});  // those who hold `client` may still use the dispatcher
  // The job keeps the responder alive until it has ended.
  const std::shared_ptr<Responder> self = shared_from_this();
  JobOptions options = {.owner = client_.owner, .adapter_scales = client_.adapter_scales};
  options.cancelled = [self] { return self->finished_ || self->client_.exchange->gone(); };
  options.backlogged = [self, behind = false]() mutable {
    behind = self->client_.exchange->backlog() > (behind ? kResumeBacklog : kPauseBacklog);
    return behind;
  };
  options.notify = [self, post] { post([self] { self->attempt([&] { return self->poll(); }); }); };
  post([self, &runtime, options = std::move(options)] {
    self->attempt([&] {
      self->submit(runtime, options);
      return false;
    });
  });
}

void Responder::attempt(const std::function<bool()>& action) {
  if (finished_) return;
  try {
    finished_ = action();
    if (finished_) client_.log.answered();
  } catch (const std::exception&) {
    finished_ = true;
    const HttpError error = HttpError::current(500);
    client_.log.refused(error);
    if (!streaming_) return client_.exchange->send(error.response(client_.api));
    client_.exchange->write(error.event(client_.api));
    client_.exchange->close_stream();
  }
}

void Responder::open_stream(const StreamFormat& format) {
  exchange().open_stream(format);
  streaming_ = true;
}

Exchange& Responder::exchange() const {
  if (client_.exchange->gone()) throw HttpError::client_has_left();
  return *client_.exchange;
}

}  // namespace quern::server
