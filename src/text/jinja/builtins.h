// The filters, tests and methods that templates can call, each kind in a table of its own.
#pragma once

#include <array>
#include <span>

#include "text/jinja/value.h"

namespace quern::jinja {

class Call;

struct Builtin {
  std::string_view name;
  std::string_view parameters;  // names with spaces between them, or "*" to take any arguments unmatched
  Value (*run)(const Call& call);

  Value operator()(const Value& self, const Arguments& arguments) const;
};

// A builtin's subject, and its arguments in the order of its parameters.
class Call {
 public:
  Call(const Builtin& builtin, const Value& subject, const Arguments& all);

  bool has(size_t index) const { return matched_[index] != nullptr; }
  bool has_value(size_t index) const { return has(index) && !matched_[index]->is_none(); }

  // A required argument.
  const Value& operator[](size_t index) const;

  // Optional arguments.
  Value value(size_t index, const Value& usual = {}) const { return has(index) ? *matched_[index] : usual; }
  bool flag(size_t index) const { return has(index) && matched_[index]->truth(); }
  int64_t integer(size_t index, int64_t usual) const { return has_value(index) ? matched_[index]->integer() : usual; }
  const Text* text(size_t index) const { return has_value(index) ? &matched_[index]->text() : nullptr; }

  // Python's string operations on Markup give Markup.
  Value like_self(Text text) const;

  const Value& self;
  const Arguments& arguments;

 private:
  static constexpr size_t kMaxParameters = 4;

  const Builtin& builtin_;
  std::array<const Value*, kMaxParameters> matched_{};
};

std::span<const Builtin> value_filters();
std::span<const Builtin> list_filters();
std::span<const Builtin> tests();

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);

// A function that calls `builtin`, which must outlive it, on `self`.
Value bind_builtin(const Builtin& builtin, const Value& self = {}, std::string_view type_name = "function");

// These fail for an unknown name.
Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments);

// A method of a string, list or dictionary, bound to it.
std::optional<Value> find_method(const Value& self, std::string_view name);

}  // namespace quern::jinja
