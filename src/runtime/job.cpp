#include "runtime/job.h"

#include "base/json_field.h"

namespace quern {

bool Job::update() {
  if (options_.cancelled()) cancel();
  // The gap between the two keeps a slow reader's sequence from leaving and joining the batch at every token.
  constexpr int64_t kPauseUnread = 1024;
  constexpr int64_t kResumeUnread = 256;
  paused_ = options_.backlogged() || channel_->unread > (paused_ ? kResumeUnread : kPauseUnread);

  bool has_more = !error_ && !channel_->cancelled;
  try {
    if (has_more && !paused_) has_more = advance();
  } catch (...) {
    abort(std::current_exception());
  }
  if (error_ || channel_->cancelled) {
    for (const RequestId id : submitted_) engine_.cancel(id);
  }

  const bool ended = !has_more && submitted_.empty();
  if (ended) {
    const std::lock_guard lock(channel_->mutex);
    channel_->closed = true;
    channel_->error = std::move(error_);
    channel_->changed.notify_one();
  }
  if (std::exchange(has_news_, false) || ended) options_.notify();
  return !ended;
}

void Job::abort(std::exception_ptr error) {
  if (!error_) error_ = std::move(error);
}

void Job::submit(Request request) {
  const auto id = std::make_shared<RequestId>();
  request.owner = options_.owner;
  request.adapter_scales = options_.adapter_scales;
  request.on_error = [this](const Error& /*error*/) { abort(std::current_exception()); };
  request.on_finish = [this, id, on_finish = std::move(request.on_finish)](const Outcome& outcome) {
    std::erase(submitted_, *id);
    metrics_.generated_tokens += outcome.generated_tokens;
    try {
      if (!error_) on_finish(outcome);
    } catch (...) {
      abort(std::current_exception());
    }
  };
  submitted_.reserve(submitted_.size() + 1);
  try {
    *id = engine_.submit(std::move(request));
  } catch (const Error& error) {
    throw FieldError("", error.what());  // the request's fault, unlike an error from a step
  }
  submitted_.push_back(*id);
}

}  // namespace quern
