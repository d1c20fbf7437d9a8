#include "server/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "server/http_error.h"
#include "text/json_size.h"

namespace quern::server {
namespace {

// This allows one object of 16,000 members.
constexpr int64_t kMaxKeyComparisons = 1 << 27;
// What a request may take while it is parsed, copied, rendered and tokenized.
constexpr int64_t kBytesPerByte = 16;
constexpr int64_t kBytesPerValue = 224;

// A past call's arguments are JSON inside a string, which is parsed in its turn.
void add_arguments(const Json& value, JsonSize& size) {
  if (!value.is_structured()) return;
  for (auto item = value.begin(); item != value.end(); ++item) {
    add_arguments(*item, size);
    if (!value.is_object() || !item->is_string() || item.key() != "arguments") continue;
    const JsonSize inner = measure_json(item->get_ref<const std::string&>(), kMaxJsonDepth);
    size.values += inner.values;
    size.key_comparisons += inner.key_comparisons;
  }
}

void check_and_reserve(std::string_view text, const JsonSize& size, Reservation& memory) {
  if (size.too_deep) throw HttpError(400, fmt::format("the body's JSON is nested more than {} deep", kMaxJsonDepth));
  if (size.values > kMaxJsonValues)
    throw HttpError(413, fmt::format("the body has more than {} values", kMaxJsonValues));
  if (size.key_comparisons > kMaxKeyComparisons) throw HttpError(413, "the body's objects have too many members");
  reserve(memory, kBytesPerByte * std::ssize(text) + kBytesPerValue * size.values);
}

}  // namespace

Json parse_body(std::string_view text, Reservation& memory) {
  JsonSize size = measure_json(text, kMaxJsonDepth);
  check_and_reserve(text, size, memory);
  Json body;
  try {
    body = Json::parse(text);
  } catch (const Json::exception& error) {
    // The library puts its own code first, and may quote megabytes of input.
    const std::string_view detail = error.what();
    throw HttpError(400, fmt::format("the body is not valid JSON: {}", detail.substr(detail.find("] ") + 2, 200)));
  }
  if (!body.is_object()) throw HttpError(400, "the body must be a JSON object");
  add_arguments(body, size);
  check_and_reserve(text, size, memory);
  return body;
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string data_event(const Json& value) { return "data: " + to_text(value) + "\n\n"; }

std::string named_event(const Json& value) {
  return "event: " + value.at("type").get<std::string>() + "\n" + data_event(value);
}

Field Field::operator[](std::string_view key) const {
  std::string path = path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
  if (!*this) return Field(nullptr, std::move(path));
  const auto found = object().find(std::string(key));
  return Field(found == value_->end() ? nullptr : &*found, std::move(path));
}

Field Field::either(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (Field field = (*this)[key]) return field;
  }
  return (*this)[*keys.begin()];
}

std::vector<Field> Field::items(size_t max) const {
  std::vector<Field> fields;
  if (!*this) return fields;
  expect(is_array(), "an array");
  if (value_->size() > max) refuse(fmt::format("may have at most {} items, not {}", max, value_->size()));
  fields.reserve(value_->size());
  for (const Json& item : *value_) fields.emplace_back(&item, fmt::format("{}[{}]", path_, fields.size()));
  return fields;
}

const Json& Field::json() const {
  if (!*this) refuse("is required");
  return *value_;
}

const Json& Field::object() const {
  expect(json().is_object(), "an object");
  return *value_;
}

const std::string& Field::text() const {
  expect(json().is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

const std::string& Field::one_of(std::initializer_list<std::string_view> choices) const {
  if (std::ranges::find(choices, text()) == choices.end()) {
    refuse(fmt::format("must be one of {}, not '{}'", fmt::join(choices, ", "), text().substr(0, 60)));
  }
  return text();
}

int64_t Field::integer(int64_t min, int64_t max) const {
  // Some clients write every number with a fraction.
  expect(json().is_number() && std::trunc(value_->get<double>()) == value_->get<double>(), "an integer");
  const bool fits = value_->is_number_unsigned()
                        ? value_->get<uint64_t>() >> 63 == 0
                        : std::abs(value_->get<double>()) < 0x1p63 || value_->is_number_integer();
  const int64_t value = fits ? value_->get<int64_t>() : 0;
  if (!fits || value < min || value > max) {
    refuse(fmt::format("must be between {} and {}, not {}", min, max, to_text(*value_)));
  }
  return value;
}

double Field::number(double min, double max) const {
  expect(json().is_number(), "a number");
  const auto value = value_->get<double>();
  if (value < min || value > max) refuse(fmt::format("must be between {} and {}, not {}", min, max, value));
  return value;
}

bool Field::flag(bool fallback) const {
  if (!*this) return fallback;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

void Field::refuse(std::string_view problem) const {
  throw HttpError(400, fmt::format("{} {}", path_, problem), path_);
}

void Field::expect(bool holds, std::string_view kind) const {
  if (!holds) refuse(fmt::format("must be {}", kind));
}

}  // namespace quern::server
