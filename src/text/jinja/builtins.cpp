#include "text/jinja/builtins.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/objects.h"

namespace quern::jinja {

Value Builtin::operator()(const Value& self, const Arguments& arguments) const {
  const Budget::Level level;
  return run(Call(*this, self, arguments));
}

Call::Call(const Builtin& builtin, const Value& subject, const Arguments& all)
    : self(subject), arguments(all), builtin_(builtin) {
  if (builtin.parameters == "*") return;
  size_t count = 0;
  std::array<std::string_view, kMaxParameters> names;
  for (std::string_view rest = builtin.parameters; !rest.empty(); ++count) {
    names.at(count) = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(rest.size(), names[count].size() + 1));
  }
  if (all.positional.size() > count) fail("'{}' takes at most {} arguments", builtin.name, count);
  for (size_t i = 0; i < all.positional.size(); ++i) matched_[i] = &all.positional[i];
  for (const auto& [name, value] : all.named) {
    const size_t index = std::find(names.begin(), names.end(), name) - names.begin();
    if (index >= count) fail("'{}' has no parameter '{}'", builtin.name, name);
    if (has(index)) fail("'{}' is given '{}' twice", builtin.name, name);
    matched_[index] = &value;
  }
}

const Value& Call::operator[](size_t index) const {
  if (!has(index)) fail("'{}' lacks argument {} of ({})", builtin_.name, index + 1, builtin_.parameters);
  return *matched_[index];
}

Value Call::like_self(Text text) const {
  return Value(std::move(text), self.is(Type::kMarkup) ? Type::kMarkup : Type::kString);
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

Value bind_builtin(const Builtin& builtin, const Value& self, std::string_view type_name) {
  return make_function([&builtin, self](const Arguments& all) { return builtin(self, all); }, self.depth(), type_name);
}

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  const Builtin* filter = find_builtin(value_filters(), name);
  if (filter == nullptr) filter = find_builtin(list_filters(), name);
  if (filter == nullptr) fail("the filter '{}' is unknown or not supported", name);
  return (*filter)(subject, arguments);
}

bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments) {
  const Builtin* test = find_builtin(tests(), name);
  if (test == nullptr) fail("the test '{}' is unknown or not supported", name);
  return (*test)(subject, arguments).truth();
}

}  // namespace quern::jinja
