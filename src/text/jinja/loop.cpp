#include "text/jinja/loop.h"

#include "base/error.h"
#include "text/jinja/operators.h"

namespace quern::jinja {

Loop::Loop(Items items, int level, std::weak_ptr<Hooks> hooks, Cells& cells)
    : source_(std::move(items), Type::kGenerator), level_(level), hooks_(std::move(hooks)), cells_(cells) {}

bool Loop::has(size_t index) {
  const auto hooks = hooks_.lock();
  while (index >= accepted_.size()) {
    Budget::spend();
    const Items next = source_.draw(1);
    if (next.empty()) return false;
    if (!hooks) fail("'loop' is used after its loop has ended");
    if (!hooks->accepts || hooks->accepts(next[0])) accepted_.push_back(next[0]);
    memory_.grow_to(sizeof(Loop) + accepted_.size() * sizeof(Value));
  }
  return true;
}

size_t Loop::length() {
  has(SIZE_MAX);
  return accepted_.size();
}

std::optional<Value> Loop::advance() { return has(begun_) ? std::optional(accepted_[begun_++]) : std::nullopt; }

Value Loop::changed(const Arguments& arguments) {
  const Value values(arguments.positional, Type::kTuple);
  if (last_values_ == nullptr) {
    last_values_ = &cells_.emplace_back();
  } else if (equal(last_values_->entries()[0].second, values)) {
    return Value::of_bool(false);
  }
  last_values_->set({}, values);
  return Value::of_bool(true);
}

std::optional<Value> Loop::attribute(std::string_view name) {
  if (name == "index") return Value::of_size(begun_);
  if (name == "index0") return Value::of_size(begun_ - 1);
  if (name == "first") return Value::of_bool(begun_ == 1);
  if (name == "last") return Value::of_bool(!has(begun_));
  if (name == "length") return Value::of_size(length());
  if (name == "revindex") return Value::of_size(length() - begun_ + 1);
  if (name == "revindex0") return Value::of_size(length() - begun_);
  if (name == "previtem") return begun_ > 1 ? accepted_[begun_ - 2] : Value::undefined("there is no previous item");
  if (name == "nextitem") return has(begun_) ? accepted_[begun_] : Value::undefined("there is no next item");
  if (name == "depth") return Value::of_int(level_ + 1);
  if (name == "depth0") return Value::of_int(level_);

  const auto self = shared_from_this();
  if (name == "changed") return make_function([self](const Arguments& all) { return self->changed(all); }, depth());
  if (name != "cycle") return std::nullopt;
  return make_function(
      [self](const Arguments& all) {
        if (all.positional.empty()) fail("'cycle' needs at least one item");
        return all.positional[(self->begun_ - 1) % all.positional.size()];
      },
      depth());
}

Value Loop::call(const Arguments& arguments) {
  const auto hooks = hooks_.lock();
  if (!hooks || !hooks->recurses) fail("'loop' can be called only inside a loop marked 'recursive'");
  if (arguments.positional.size() != 1 || !arguments.named.empty()) fail("'loop' takes one argument");
  return hooks->recurses(arguments.positional[0]);
}

}  // namespace quern::jinja
