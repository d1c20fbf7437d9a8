#include "hub/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/mapped_file.h"

namespace quern::hub {

struct Json::Document {
  std::string source;
  nlohmann::json root;
};

Json Json::parse(std::string_view text, std::string source) {
  nlohmann::json root;
  try {
    root = nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    fail("{} is not valid JSON: {}", source, what.substr(what.find(' ') + 1, 200));
  }
  Json json;
  json.document_ = std::make_shared<const Document>(Document{std::move(source), std::move(root)});
  return json.child(&json.document_->root, "");
}

Json Json::read(const std::filesystem::path& path) {
  const MappedFile file(path);
  return parse({reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()}, path.string());
}

Json Json::read_optional(const std::filesystem::path& path) {
  return std::filesystem::exists(path) ? read(path) : parse("null", path.string());
}

bool Json::is_text() const { return value_ != nullptr && value_->is_string(); }
bool Json::is_array() const { return value_ != nullptr && value_->is_array(); }

Json Json::operator[](std::string_view key) const {
  if (value_ == nullptr) return child(nullptr, key);
  const auto found = value_->find(std::string(key));
  return child(found == value_->end() ? nullptr : &*found, key);
}

int64_t Json::integer() const {
  expect(value_ != nullptr && value_->is_number_integer(), "a whole number");
  return value_->get<int64_t>();
}

double Json::real() const {
  expect(value_ != nullptr && value_->is_number(), "a number");
  return value_->get<double>();
}

bool Json::flag() const {
  expect(value_ != nullptr && value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

std::string Json::text() const {
  expect(is_text(), "a string");
  return value_->get<std::string>();
}

int64_t Json::count() const {
  constexpr int64_t kLargest = 1 << 24;
  const int64_t value = integer();
  if (value < 1 || value > kLargest) reject(fmt::format("is {}, but must be from 1 to {}", value, kLargest));
  return value;
}

float Json::positive() const {
  const double value = real();
  expect(value >= std::numeric_limits<float>::min() && value <= std::numeric_limits<float>::max(), "a positive number");
  return static_cast<float>(value);
}

std::vector<Json> Json::items() const {
  std::vector<Json> items;
  if (value_ == nullptr) return items;
  expect(value_->is_array(), "a list");
  for (const nlohmann::json& item : *value_) items.push_back(child(&item, std::to_string(items.size())));
  return items;
}

std::vector<std::pair<std::string, Json>> Json::members() const {
  std::vector<std::pair<std::string, Json>> members;
  if (value_ == nullptr) return members;
  expect(value_->is_object(), "an object");
  for (auto at = value_->begin(); at != value_->end(); ++at) members.emplace_back(at.key(), child(&*at, at.key()));
  return members;
}

void Json::reject(std::string_view complaint) const {
  fail("{}{}{} {}", document_->source, place_.empty() ? "" : ": ", place_, complaint);
}

Json Json::child(const nlohmann::json* value, std::string_view key) const {
  Json child = *this;
  child.value_ = value == nullptr || value->is_null() ? nullptr : value;
  if (!place_.empty()) child.place_ += '.';
  child.place_ += key;
  return child;
}

void Json::expect(bool holds, std::string_view kind) const {
  if (!holds) reject(value_ == nullptr ? "is missing" : fmt::format("must be {}", kind));
}

}  // namespace quern::hub
