#include "capi/shared_engine.h"

#include <deque>
#include <exception>
#include <utility>

namespace quern::library {

// Lives on its caller's stack, which therefore waits for `released`.
struct SharedEngine::Call {
  Request request;
  const std::atomic<bool>* cancelled;
  std::optional<RequestId> id;
  std::deque<Token> tokens;
  std::optional<Outcome> outcome;
  std::exception_ptr error;
  bool dropped = false;  // by its caller
  bool released = false;
  std::condition_variable changed;

  bool wanted() const { return !dropped && !error && (cancelled == nullptr || !*cancelled); }
};

SharedEngine::SharedEngine(Engine& engine) : engine_(engine), thread_([this] { work(); }) {}

SharedEngine::~SharedEngine() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_one();
}

Outcome SharedEngine::run(Request request, const std::atomic<bool>* cancelled) {
  if (is_forked()) fail("the model was loaded before a fork; load it again in this process");
  const std::function<bool(Token)> on_token = std::move(request.on_token);
  Call call{std::move(request), cancelled};
  call.request.on_token = [&](Token token) {
    const std::lock_guard lock(mutex_);
    call.tokens.push_back(token);
    call.changed.notify_one();
    return call.wanted();
  };
  call.request.on_finish = [&](const Outcome& outcome) {
    const std::lock_guard lock(mutex_);
    call.outcome = outcome;
  };
  call.request.on_error = [&](const Error& error) {
    const std::lock_guard lock(mutex_);
    call.error = std::make_exception_ptr(error);
  };
  {
    const std::lock_guard lock(mutex_);
    calls_.push_back(&call);
    changed_.notify_one();
  }

  // The engine may be ahead, so the outcome is put back to what the caller saw.
  std::optional<Finish> finish;
  int seen = 0;
  try {
    for (std::optional<Token> token; !finish && (token = next_token(call));) {
      if (cancelled != nullptr && *cancelled) {
        finish = Finish::kCancelled;
      } else {
        ++seen;
        if (!on_token(*token)) finish = Finish::kStopped;
      }
    }
  } catch (...) {
    withdraw(call);
    throw;
  }
  withdraw(call);
  if (call.error && !finish) std::rethrow_exception(call.error);
  call.outcome->finish = finish.value_or(call.outcome->finish);
  call.outcome->generated_tokens = seen;
  return *call.outcome;
}

void SharedEngine::withdraw(Call& call) {
  std::unique_lock lock(mutex_);
  call.dropped = true;
  call.changed.wait(lock, [&] { return call.released; });
}

std::optional<Token> SharedEngine::next_token(Call& call) {
  std::unique_lock lock(mutex_);
  call.changed.wait(lock, [&] { return call.released || !call.tokens.empty(); });
  if (call.tokens.empty()) return std::nullopt;
  const Token token = call.tokens.front();
  call.tokens.pop_front();
  return token;
}

void SharedEngine::tend(Call& call) {
  try {
    if (!call.id) call.id = engine_.submit(std::move(call.request));
    if (!call.wanted()) engine_.cancel(*call.id);
  } catch (...) {
    call.error = std::current_exception();
    call.outcome = {Finish::kFailed};
  }
}

void SharedEngine::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || !calls_.empty(); });
    if (stopping_) return;
    for (Call* call : calls_) tend(*call);
    std::exception_ptr error;
    lock.unlock();
    try {
      engine_.step();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    std::erase_if(calls_, [&](Call* call) {
      // A fault in the pass itself cannot be laid at one request's door.
      if (error && call->id) call->error = error;
      call->released = call->outcome.has_value();
      if (call->released) call->changed.notify_one();
      return call->released;
    });
  }
}

}  // namespace quern::library
