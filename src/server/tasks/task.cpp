#include "server/tasks/task.h"

#include "base/error.h"

namespace quern::server {
namespace {

// The gap between the two keeps a slow reader's sequence from leaving and joining the batch at every token.
constexpr int64_t kPauseBacklog = 64 << 10;
constexpr int64_t kResumeBacklog = 16 << 10;

}  // namespace

void Task::serve(Client client, int64_t kept_bytes, int sequences) {
  reserve(client.memory, kept_bytes + initial_bytes(sequences) + 2 * kPauseBacklog);
  client_ = std::move(client);
}

template <class Action>
void Task::attempt(const Action& action) {
  if (error_) return;
  try {
    action();
  } catch (const std::exception&) {
    abandon(HttpError::current());
  }
}

bool Task::tend(Engine& engine, Metrics& metrics) {
  engine_ = &engine;
  metrics_ = &metrics;
  if (exchange().gone()) abandon(HttpError::client_has_left());
  if (exchange().backlog() < kResumeBacklog) paused_ = false;
  bool answered = false;
  attempt([&] { answered = !advance(); });
  if (answered) client_.log.answered();
  if (!error_) return !answered;

  client_.log.refused(*error_);
  for (const RequestId id : submitted_) engine.cancel(id);
  if (streaming_) {
    exchange().write(error_->event(client_.api));
    exchange().close_events();
  } else {
    exchange().send(error_->response(client_.api));
  }
  return false;
}

void Task::abandon(HttpError error) {
  if (!error_) error_ = std::move(error);
}

void Task::submit(Request request) {
  // The engine's copies keep the task alive until it has let go of a cancelled request.
  const std::shared_ptr<Task> self = shared_from_this();
  const auto id = std::make_shared<RequestId>();
  if (request.on_logits) {
    request.on_logits = [self, inner = std::move(request.on_logits)](int position, std::span<const float> logits) {
      self->attempt([&] { inner(position, logits); });
    };
  }
  if (request.choose) {
    request.choose = [self, inner = std::move(request.choose)](std::span<const float> logits) {
      Token token = 0;
      self->attempt([&] { token = inner(logits); });
      return token;
    };
  }
  if (request.on_token) {
    request.on_token = [self, inner = std::move(request.on_token)](Token token) {
      bool goes_on = false;
      self->attempt([&] { goes_on = inner(token); });
      return goes_on;
    };
  }
  request.on_finish = [self, id, inner = std::move(request.on_finish)](const Outcome& outcome) {
    std::erase(self->submitted_, *id);
    self->metrics().generated_tokens += outcome.generated_tokens;
    self->attempt([&] { inner(outcome); });
  };
  request.on_error = [self](const Error& error) { self->abandon({500, error.what()}); };
  request.owner = client_.owner;
  *id = engine_->submit(std::move(request));
  submitted_.push_back(*id);
}

void Task::hold_more(int64_t bytes) { reserve(client_.memory, client_.memory.bytes() + bytes); }

void Task::open_events() {
  streaming_ = true;
  exchange().open_events();
}

bool Task::must_pause() {
  if (exchange().backlog() > kPauseBacklog) paused_ = true;
  return paused_;
}

}  // namespace quern::server
