// Reads the JSON of requests, so that every complaint names its field, and writes that of responses.
#pragma once

#include <initializer_list>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/quota.h"

namespace quern::server {

using Json = nlohmann::ordered_json;

inline constexpr int kMaxJsonDepth = 128;
inline constexpr int kMaxJsonValues = 1'000'000;

// The object in `text`. Its limits are checked, and `memory` is grown to cover it, before anything is built.
Json parse_body(std::string_view text, Reservation& memory);

// Bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& value);
std::string data_event(const Json& value);
// The event takes its name from the member `type`.
std::string named_event(const Json& value);

// A place in a request, which may be empty; null counts as empty. Whatever is not as asked throws a HttpError.
class Field {
 public:
  explicit Field(const Json* value, std::string path = "") : value_(value), path_(std::move(path)) {}

  explicit operator bool() const { return value_ != nullptr && !value_->is_null(); }
  bool is_text() const { return *this && value_->is_string(); }
  bool is_array() const { return *this && value_->is_array(); }
  const std::string& path() const { return path_; }

  // The members and items of an empty place are empty.
  Field operator[](std::string_view key) const;
  // The first of several spellings that is there, or else the first.
  Field either(std::initializer_list<std::string_view> keys) const;
  std::vector<Field> items(size_t max = kMaxJsonValues) const;

  const Json& json() const;
  const Json& object() const;
  const std::string& text() const;
  const std::string& one_of(std::initializer_list<std::string_view> choices) const;
  int64_t integer(int64_t min, int64_t max = std::numeric_limits<int>::max()) const;
  double number(double min, double max) const;
  bool flag(bool fallback = false) const;

  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  void expect(bool holds, std::string_view kind) const;

  const Json* value_;
  std::string path_;
};

}  // namespace quern::server
