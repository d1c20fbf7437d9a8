#include "text/jinja/value.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace quern::jinja {
namespace {

template <class Content>
struct Held {
  Held(Content&& held, size_t bytes) : memory(sizeof(Held) + bytes), content(std::move(held)) {}

  Budget::Memory memory;
  Content content;
  size_t drawn = 0;
};

template <class Content>
Held<Content>& held(const std::shared_ptr<void>& shared) {
  return *static_cast<Held<Content>*>(shared.get());
}

// Comparing, printing and destroying a value all recurse, so the depth is limited where values are made.
int one_deeper(int depth) {
  if (depth >= kMaxValueDepth) fail("a value is nested deeper than the limit of {}", kMaxValueDepth);
  return depth + 1;
}

}  // namespace

Value::Value(Text text, Type type) : type_(type) {
  const size_t bytes = text.footprint();
  shared_ = std::make_shared<Held<Text>>(std::move(text), bytes);
}

Value::Value(Items items, Type type) : type_(type) {
  Budget::spend(items.size());
  int deepest = 0;
  for (const Value& item : items) deepest = std::max(deepest, item.depth());
  bits_ = one_deeper(deepest);
  const size_t bytes = items.size() * sizeof(Value);
  shared_ = std::make_shared<Held<Items>>(std::move(items), bytes);
}

Value::Value(Entries entries) : type_(Type::kDict) {
  Budget::spend(entries.size());
  int deepest = 0;
  for (const auto& [key, value] : entries) deepest = std::max({deepest, key.depth(), value.depth()});
  bits_ = one_deeper(deepest);
  const size_t bytes = entries.size() * sizeof(Entries::value_type);
  shared_ = std::make_shared<Held<Entries>>(std::move(entries), bytes);
}

Value::Value(std::shared_ptr<Object> object)
    : type_(Type::kObject), bits_(one_deeper(object->depth())), shared_(std::move(object)) {}

Value Value::undefined(std::string_view reason) { return Value(Text(reason), Type::kUndefined); }

Value Value::of_size(uint64_t value) {
  return {value > INT64_MAX ? Type::kLargeInt : Type::kInt, static_cast<int64_t>(value)};
}

Value Value::of_float(double value) { return {Type::kFloat, std::bit_cast<int64_t>(value)}; }

Value Value::of_texts(std::vector<Text> texts, Type type) {
  Items items;
  for (Text& text : texts) items.emplace_back(std::move(text));
  return Value(std::move(items), type);
}

std::string_view Value::type_name() const {
  constexpr std::string_view kNames[] = {"Undefined",   "NoneType",   "bool",      "int",   "int",   "float",
                                         "str",         "Markup",     "list",      "tuple", "range", "dict_keys",
                                         "dict_values", "dict_items", "generator", "dict"};
  return is(Type::kObject) ? object().type_name() : kNames[static_cast<int>(type_)];
}

bool Value::truth() const {
  if (is_number()) return exact() != 0;
  if (is_string()) return !text().empty();
  if (is(Type::kGenerator) || is(Type::kObject)) return true;
  if (has_items()) return !items().empty();
  return is(Type::kDict) && !entries().empty();
}

int64_t Value::integer() const {
  if (is(Type::kLargeInt)) fail("an integer does not fit in 64 bits");
  if (!is_integer()) fail_expecting("an integer");
  return bits_;
}

ExactNumber Value::exact() const {
  if (is(Type::kFloat)) return std::bit_cast<double>(bits_);
  if (is(Type::kLargeInt)) return static_cast<uint64_t>(bits_);
  if (!is_number()) fail_expecting("a number");
  return bits_;
}

const Text& Value::text() const {
  if (!is_string()) fail_expecting("a string");
  return held<Text>(shared_).content;
}

const Items& Value::items() const {
  if (!has_items()) fail_expecting("a list");
  return held<Items>(shared_).content;
}

const Entries& Value::entries() const {
  if (!is(Type::kDict)) fail_expecting("a dictionary");
  return held<Entries>(shared_).content;
}

Object& Value::object() const {
  if (!is(Type::kObject)) fail_expecting("a function");
  return *static_cast<Object*>(shared_.get());
}

Items Value::draw(size_t count) const {
  const Items& all = items();
  size_t& drawn = held<Items>(shared_).drawn;
  const auto begin = all.begin() + static_cast<ptrdiff_t>(drawn);
  drawn += std::min(count, all.size() - drawn);
  return {begin, all.begin() + static_cast<ptrdiff_t>(drawn)};
}

bool Value::is_same_as(const Value& other) const {
  return type_ == other.type_ && bits_ == other.bits_ && shared_ == other.shared_;
}

int Value::depth() const { return shared_ ? static_cast<int>(bits_) : 0; }

void Value::require_defined() const {
  if (is_undefined()) fail("{}", held<Text>(shared_).content.view());
}

void Value::fail_expecting(std::string_view wanted) const {
  require_defined();
  fail("expected {}, but found a value of type {}", wanted, type_name());
}

Text Object::describe() const { return Text(fmt::format("<{}>", type_name())); }

Value Object::call(const Arguments& /*arguments*/) { fail("a value of type {} cannot be called", type_name()); }

}  // namespace quern::jinja
