#include "base/json.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "base/error.h"
#include "base/os/mapped_file.h"

namespace quern {

struct Json::Document {
  std::string source;
  nlohmann::json root;
  mutable std::unordered_set<const nlohmann::json*> read;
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

bool Json::was_read() const { return document_->read.contains(value_); }

bool Json::is_off() const {
  if (value_ == nullptr || value_->empty()) return true;
  return is_text() ? text().empty() : is_number() ? real() == 0 : value_->is_boolean() && !flag();
}

Json Json::operator[](std::string_view key) const {
  Json own = child(nullptr, key);
  if (value_ != nullptr) {
    if (const auto found = value_->find(std::string(key)); found != value_->end()) own = child(&*found, key);
  }
  if (own) document_->read.insert(own.value_);
  if (!behind_) return own;
  // A value that this one hides counts as read too.
  const Json hidden = (*behind_)[key];
  return own ? own : hidden.otherwise(own);
}

Json Json::over(const Json& behind) const {
  Json layered = *this;
  layered.behind_ = std::make_shared<const Json>(behind_ ? behind_->over(behind) : behind);
  return layered;
}

int64_t Json::integer() const {
  return BasicField::integer(std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max());
}

int64_t Json::count() const {
  constexpr int64_t kLargest = 1 << 24;
  const int64_t value = integer();
  if (value < 1 || value > kLargest) reject(fmt::format("is {}, but must be from 1 to {}", value, kLargest));
  return value;
}

float Json::single() const {
  expect(std::abs(real()) <= std::numeric_limits<float>::max(), "within the range of a 32-bit float");
  return static_cast<float>(real());
}

float Json::positive() const {
  const double value = real();
  expect(value >= std::numeric_limits<float>::min() && value <= std::numeric_limits<float>::max(), "a positive number");
  return static_cast<float>(value);
}

void Json::require_text(std::string_view only) const {
  if (text_or(only) != only) reject(fmt::format("is supported only as \"{}\"", only));
}

void Json::require_flag(bool only) const {
  if (flag_or(only) != only) reject(fmt::format("is supported only as {}", only));
}

void Json::require_real(double only) const {
  if (std::abs(real_or(only) - only) > 1e-4) reject(fmt::format("is supported only as {:g}", only));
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

Json Json::child(const nlohmann::json* value, std::string_view key) const {
  Json child = *this;
  child.behind_ = nullptr;
  static_cast<BasicField&>(child) = BasicField(value, path_to(key), &document_->source);
  return child;
}

}  // namespace quern
