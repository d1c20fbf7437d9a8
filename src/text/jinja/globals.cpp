#include "text/jinja/globals.h"

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"

namespace quern::jinja {
namespace {

constexpr size_t kLongestRange = 100'000;  // as in jinja2's sandbox

Value range(const Call& call) {
  const int64_t stop = call[call.has(1) ? 1 : 0].integer();
  const int64_t step = call.integer(2, 1);
  if (step == 0) fail("the step of a range cannot be zero");
  Items items;
  for (int64_t i = call.has(1) ? call[0].integer() : 0; step > 0 ? i < stop : i > stop;) {
    if (items.size() == kLongestRange) fail("a range is longer than the limit of {} items", kLongestRange);
    items.push_back(Value::of_int(i));
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return Value(std::move(items), Type::kRange);
}

// The arguments of Python's dict: at most one dictionary or list of pairs, then named values.
Entries entries_from(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fail("only one argument may be without a name");
  Entries entries;
  for (const Value& source : arguments.positional) {
    for (const Value& item : source.is(Type::kDict) ? pairs_of(source) : iterate(source)) {
      const Items pair = iterate(item);
      if (pair.size() != 2) fail("expected a key and a value, but found {} items", pair.size());
      set_entry(entries, pair[0], pair[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) set_entry(entries, Value::of_string(name), value);
  return entries;
}

class Cycler final : public Object, public std::enable_shared_from_this<Cycler> {
 public:
  explicit Cycler(const Items& items) : items_(items, Type::kTuple) {
    if (items.empty()) fail("a cycler needs at least one item");
  }

  std::string_view type_name() const override { return "Cycler"; }
  int depth() const override { return items_.depth(); }

  std::optional<Value> attribute(std::string_view name) override {
    if (name == "current") return item(turns_);
    const auto self = shared_from_this();
    if (name == "next") return make_function([self](const Arguments&) { return self->item(self->turns_++); }, depth());
    if (name != "reset") return std::nullopt;
    return make_function(
        [self](const Arguments&) {
          self->turns_ = 0;
          return Value();
        },
        depth());
  }

 private:
  Value item(size_t turn) const { return items_.items()[turn % items_.items().size()]; }

  Value items_;
  size_t turns_ = 0;
};

Value joiner(const Call& call) {
  const Value separator = call.value(0, Value::of_string(", "));
  return make_function(
      [separator, used = false](const Arguments&) mutable {
        return std::exchange(used, true) ? separator : Value::of_string("");
      },
      separator.depth());
}

constexpr Builtin kFunctions[] = {
    {"range", "start stop step", range},
    {"dict", "*", [](const Call& call) { return Value(entries_from(call.arguments)); }},
    {"cycler", "*", [](const Call& call) { return Value(std::make_shared<Cycler>(call.arguments.positional)); }},
    {"joiner", "sep", joiner},
};

}  // namespace

void define_globals(Scope& scope, Cells& cells) {
  for (const Builtin& function : kFunctions) scope.set(function.name, bind_builtin(function));
  scope.set("namespace", make_function([&cells](const Arguments& arguments) {
              const auto made = std::make_shared<Namespace>(cells.emplace_back());
              for (const auto& [name, value] : entries_from(arguments)) made->set(name, value);
              return Value(made);
            }));
}

}  // namespace quern::jinja
