#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/exact_number.h"
#include "text/jinja/budget.h"
#include "text/jinja/text.h"

namespace quern::jinja {

class Object;
class Value;

using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;

// Python's types, as far as a template can tell them apart.
enum class Type : uint8_t {
  kUndefined,
  kNone,
  kBool,
  kInt,
  kLargeInt,  // from 2^63 to 2^64 - 1: met as a bound in JSON schemas, where it is only printed and compared
  kFloat,
  kString,
  kMarkup,  // a string after `|safe`; what is added to it is HTML-escaped
  kList,
  kTuple,
  kRange,
  kKeys,
  kValues,
  kPairs,
  kGenerator,  // what `map` and `select` give: always true, without a length, and used up by reading
  kDict,
  kObject,
};

// A value that is cheap to copy. As in Transformers' sandbox, strings, lists and dictionaries never change.
// A getter throws an Error if the value is of another type.
class Value {
 public:
  Value() = default;  // none
  explicit Value(Text text, Type type = Type::kString);
  explicit Value(Items items, Type type = Type::kList);
  explicit Value(Entries entries);  // the keys must differ
  explicit Value(std::shared_ptr<Object> object);

  // `reason` is the error to give if the value is used for more than testing, printing or looping.
  static Value undefined(std::string_view reason);
  static Value of_bool(bool value) { return {Type::kBool, value ? 1 : 0}; }
  static Value of_int(int64_t value) { return {Type::kInt, value}; }
  static Value of_size(uint64_t value);
  static Value of_float(double value);
  static Value of_string(std::string_view text) { return Value(Text(text)); }
  static Value of_texts(std::vector<Text> texts, Type type = Type::kList);
  static Value of_pair(const Value& first, const Value& second) { return Value(Items{first, second}, Type::kTuple); }

  Type type() const { return type_; }
  bool is(Type type) const { return type_ == type; }
  bool is_undefined() const { return is(Type::kUndefined); }
  bool is_none() const { return is(Type::kNone); }
  bool is_integer() const { return type_ >= Type::kBool && type_ <= Type::kLargeInt; }
  bool is_number() const { return type_ >= Type::kBool && type_ <= Type::kFloat; }
  bool is_string() const { return is(Type::kString) || is(Type::kMarkup); }
  bool is_indexed() const { return type_ >= Type::kList && type_ <= Type::kRange; }
  bool has_items() const { return type_ >= Type::kList && type_ <= Type::kGenerator; }
  bool is_iterable() const { return is_undefined() || (type_ >= Type::kString && type_ <= Type::kDict); }
  std::string_view type_name() const;

  bool truth() const;
  int64_t integer() const;
  ExactNumber exact() const;
  double real() const { return exact().nearest(); }
  const Text& text() const;
  std::string_view view() const { return text().view(); }
  const Items& items() const;
  const Entries& entries() const;
  Object& object() const;

  // Takes up to `count` unread items from a generator.
  Items draw(size_t count) const;

  bool is_same_as(const Value& other) const;
  int depth() const;

  // Fails with the reason why this value is undefined, if it is.
  void require_defined() const;
  [[noreturn]] void fail_expecting(std::string_view wanted) const;

 private:
  Value(Type type, int64_t bits) : type_(type), bits_(bits) {}

  Type type_ = Type::kNone;
  int64_t bits_ = 0;  // a number's value, or the depth of anything else
  std::shared_ptr<void> shared_;
};

struct Arguments {
  Items positional;
  std::vector<std::pair<std::string, Value>> named;
};

// Something with behaviour of its own: a function, a macro, a namespace or a loop.
class Object {
 public:
  virtual ~Object() = default;

  virtual std::string_view type_name() const = 0;
  virtual Text describe() const;
  virtual std::optional<Value> attribute(std::string_view /*name*/) { return std::nullopt; }
  virtual bool is_callable() const { return false; }
  virtual Value call(const Arguments& arguments);

  // How deep the values that this object alone keeps alive are nested.
  virtual int depth() const { return 0; }
};

}  // namespace quern::jinja
