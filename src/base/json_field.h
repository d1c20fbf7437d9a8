// Reads JSON that someone else wrote, so that every error names the field at fault.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace quern {

// An error in one field of the input, such as `messages[2].role`. The message stands on its own.
class FieldError : public Error {
 public:
  FieldError(std::string field, const std::string& message) : Error(message), field_(std::move(field)) {}
  const std::string& field() const { return field_; }

 private:
  std::string field_;
};

// Runs `action`, and blames `field` for any Error from it.
template <class Action>
auto with_field(std::string_view field, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw FieldError(std::string(field), fmt::format("{}: {}", field, error.what()));
  }
}

// A place in a document, which must outlive it. A missing key and a null are both absent. Asking for the wrong kind of
// value throws a FieldError.
template <class Value>
class BasicField {
 public:
  // `source` names the document in errors, and may be null.
  explicit BasicField(const Value* value = nullptr, std::string path = "", const std::string* source = nullptr);

  explicit operator bool() const { return value_ != nullptr; }
  bool is_text() const;
  bool is_array() const;
  bool is_object() const;
  bool is_number() const;
  const std::string& path() const { return path_; }

  // The members and items of an absent value are absent.
  BasicField operator[](std::string_view key) const;
  // The first of several spellings that is there, or else the first.
  BasicField either(std::initializer_list<std::string_view> keys) const;
  std::vector<BasicField> items(size_t max = std::numeric_limits<size_t>::max()) const;

  const Value& json() const;
  const Value& object() const;
  const std::string& text() const;
  const std::string& one_of(std::initializer_list<std::string_view> choices) const;
  int64_t integer(int64_t min, int64_t max = std::numeric_limits<int>::max()) const;
  double real() const;
  double real(double min, double max) const;
  bool flag() const;

  double real_or(double fallback) const { return *this ? real() : fallback; }
  bool flag_or(bool fallback) const { return *this ? flag() : fallback; }
  std::string text_or(std::string_view fallback) const { return *this ? text() : std::string(fallback); }

  // Fails with "config.json: rope_scaling.factor <complaint>".
  [[noreturn]] void reject(std::string_view complaint) const;

 protected:
  void expect(bool holds, std::string_view kind) const;
  std::string path_to(std::string_view key) const;

  const Value* value_;
  std::string path_;
  const std::string* source_;
};

// For requests, whose order of keys reaches the prompt.
using Field = BasicField<nlohmann::ordered_json>;

}  // namespace quern
