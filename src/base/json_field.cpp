#include "base/json_field.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace quern {

template <class Value>
BasicField<Value>::BasicField(const Value* value, std::string path, const std::string* source)
    : value_(value == nullptr || value->is_null() ? nullptr : value), path_(std::move(path)), source_(source) {}

template <class Value>
bool BasicField<Value>::is_text() const {
  return *this && value_->is_string();
}

template <class Value>
bool BasicField<Value>::is_array() const {
  return *this && value_->is_array();
}

template <class Value>
bool BasicField<Value>::is_object() const {
  return *this && value_->is_object();
}

template <class Value>
bool BasicField<Value>::is_number() const {
  return *this && value_->is_number();
}

template <class Value>
BasicField<Value> BasicField<Value>::operator[](std::string_view key) const {
  if (!*this) return BasicField(nullptr, path_to(key), source_);
  const auto found = object().find(std::string(key));
  return BasicField(found == value_->end() ? nullptr : &*found, path_to(key), source_);
}

template <class Value>
BasicField<Value> BasicField<Value>::either(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (BasicField field = (*this)[key]) return field;
  }
  return (*this)[*keys.begin()];
}

template <class Value>
std::vector<BasicField<Value>> BasicField<Value>::items(size_t max) const {
  std::vector<BasicField> fields;
  if (!*this) return fields;
  expect(is_array(), "an array");
  if (value_->size() > max) reject(fmt::format("may have at most {} items, not {}", max, value_->size()));
  fields.reserve(value_->size());
  for (const Value& item : *value_) fields.emplace_back(&item, fmt::format("{}[{}]", path_, fields.size()), source_);
  return fields;
}

template <class Value>
const Value& BasicField<Value>::json() const {
  if (!*this) reject("is missing");
  return *value_;
}

template <class Value>
const Value& BasicField<Value>::object() const {
  expect(is_object(), "an object");
  return json();
}

template <class Value>
const std::string& BasicField<Value>::text() const {
  expect(is_text(), "a string");
  return json().template get_ref<const std::string&>();
}

template <class Value>
const std::string& BasicField<Value>::one_of(std::initializer_list<std::string_view> choices) const {
  if (std::ranges::find(choices, text()) == choices.end())
    reject(fmt::format("must be one of {}, not '{}'", fmt::join(choices, ", "), text().substr(0, 60)));
  return text();
}

template <class Value>
int64_t BasicField<Value>::integer(int64_t min, int64_t max) const {
  // Some programs write every number with a fraction.
  expect(is_number() && std::trunc(real()) == real(), "a whole number");
  const bool fits = json().is_number_unsigned() ? json().template get<uint64_t>() >> 63 == 0
                                                : std::abs(real()) < 0x1p63 || json().is_number_integer();
  const int64_t value = fits ? json().template get<int64_t>() : 0;
  if (!fits || value < min || value > max)
    reject(fmt::format("must be between {} and {}, not {}", min, max, json().dump()));
  return value;
}

template <class Value>
double BasicField<Value>::real() const {
  expect(is_number(), "a number");
  return json().template get<double>();
}

template <class Value>
double BasicField<Value>::real(double min, double max) const {
  if (real() < min || real() > max) reject(fmt::format("must be between {} and {}, not {}", min, max, real()));
  return real();
}

template <class Value>
bool BasicField<Value>::flag() const {
  expect(json().is_boolean(), "true or false");
  return json().template get<bool>();
}

template <class Value>
void BasicField<Value>::reject(std::string_view complaint) const {
  const std::string place = source_ == nullptr ? path_ : path_.empty() ? *source_ : *source_ + ": " + path_;
  throw FieldError(path_, fmt::format("{} {}", place, complaint));
}

template <class Value>
void BasicField<Value>::expect(bool holds, std::string_view kind) const {
  if (!holds) reject(*this ? fmt::format("must be {}", kind) : "is missing");
}

template <class Value>
std::string BasicField<Value>::path_to(std::string_view key) const {
  return path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
}

template class BasicField<nlohmann::json>;
template class BasicField<nlohmann::ordered_json>;

}  // namespace quern
