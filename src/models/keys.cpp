#include "models/keys.h"

#include <cmath>
#include <type_traits>
#include <utility>

#include "base/error.h"

namespace quern::models {
namespace {

// llama.cpp's name for a key, and Ollama's.
constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
    {"rope.freq_base", "rope.global.freq_base"},
    {"rope.freq_base_swa", "rope.local.freq_base"},
    {"rope.scaling.yarn_beta_fast", "rope.scaling.beta_fast"},
    {"rope.scaling.yarn_beta_slow", "rope.scaling.beta_slow"},
    {"rope.scaling.yarn_ext_factor", "rope.scaling.extrapolation_factor"},
};

}  // namespace

Keys::Keys(const gguf::Metadata& file, const gguf::Metadata& overrides, std::string family)
    : file_(file), overrides_(overrides), family_(std::move(family)) {}

Keys::Place Keys::locate(std::string_view key) const {
  if (overrides_.find(key) != nullptr) return {overrides_, std::string(key)};
  std::string name = fmt::format("{}.{}", family_, key);
  for (const auto& [fallback, other] : kSpellings) {
    if (key == fallback && file_.find(name) == nullptr && has(other)) return locate(other);
  }
  return {file_, std::move(name)};
}

Keys::Place Keys::read(std::string_view key) const {
  if (!was_read(key)) read_.emplace(key);
  return locate(key);
}

bool Keys::has(std::string_view key) const {
  const Place place = locate(key);
  return place.metadata.find(place.name) != nullptr;
}

bool Keys::is_list(std::string_view key) const {
  const Place place = locate(key);
  const gguf::Value* value = place.metadata.find(place.name);
  const auto is_vector = []<class T>(const T&) { return std::is_class_v<T> && !std::is_same_v<T, std::string>; };
  return value != nullptr && std::visit(is_vector, *value);
}

bool Keys::holds(std::string_view key, double number) const {
  const Place place = read(key);
  return place.metadata.real(place.name) == number;
}

int Keys::size(std::string_view key, Range range, std::optional<int> fallback) const {
  const Place place = read(key);
  return in_range(key, place.metadata.integer(place.name), range, fallback);
}

int Keys::layer_size(std::string_view key, int layer, Range range, std::optional<int> fallback) const {
  if (!is_list(key)) return size(key, range, fallback);
  const Place place = read(key);
  const std::vector<int64_t> sizes = *place.metadata.integers(place.name);
  if (layer >= std::ssize(sizes)) reject(key, fmt::format("it needs a value for layer {}", layer));
  return in_range(key, sizes[layer], range, fallback);
}

int Keys::in_range(std::string_view key, std::optional<int64_t> value, Range range, std::optional<int> fallback) const {
  const auto fits = [&](int64_t size) { return size >= range.low && size <= range.high; };
  if (!value) {
    // A fallback that is derived from other keys can be out of range too, and then this key is required.
    if (!fallback || !fits(*fallback)) fail_missing(key);
    return *fallback;
  }
  if (!fits(*value)) reject(key, fmt::format("it must be between {} and {}", range.low, range.high));
  return static_cast<int>(*value);
}

float Keys::real(std::string_view key, std::optional<float> fallback) const {
  const Place place = read(key);
  const std::optional<double> value = place.metadata.real(place.name);
  if (!value) {
    if (!fallback) fail_missing(key);
    return *fallback;
  }
  if (!std::isfinite(static_cast<float>(*value))) reject(key, "it must be a finite number");
  return static_cast<float>(*value);
}

float Keys::layer_real(std::string_view key, int layer, float fallback) const {
  if (!is_list(key)) return real(key, fallback);
  const Place place = read(key);
  const std::vector<float>& values = *place.metadata.reals(place.name);
  if (layer >= std::ssize(values) || !std::isfinite(values[layer]))
    reject(key, fmt::format("it needs a finite number for layer {}", layer));
  return values[layer];
}

std::vector<int64_t> Keys::integers(std::string_view key) const {
  const Place place = read(key);
  return place.metadata.integers(place.name).value_or(std::vector<int64_t>());
}

float Keys::positive(std::string_view key, std::optional<float> fallback) const {
  const float value = real(key, fallback);
  if (value <= 0) reject(key, "it must be above 0");
  return value;
}

bool Keys::flag(std::string_view key, bool fallback) const {
  const Place place = read(key);
  return place.metadata.flag(place.name).value_or(fallback);
}

std::string_view Keys::text(std::string_view key, std::string_view fallback) const {
  const Place place = read(key);
  return place.metadata.text(place.name).value_or(fallback);
}

void Keys::reject(std::string_view key, std::string_view reason) const {
  const Place place = locate(key);
  const gguf::Value* value = place.metadata.find(place.name);
  fail("key {} is {}, but {}", place.name, value == nullptr ? "absent" : gguf::describe(*value), reason);
}

void Keys::fail_missing(std::string_view key) const { fail("the model file lacks the key {}.{}", family_, key); }

}  // namespace quern::models
