#include "gguf/metadata.h"

#include <algorithm>
#include <type_traits>

#include "base/error.h"

namespace quern::gguf {
namespace {

template <class T>
constexpr bool kIsArray = false;
template <class T>
constexpr bool kIsArray<std::vector<T>> = true;

std::string describe_scalar(const std::string& text) {
  size_t shown = std::min<size_t>(text.size(), 60);
  while (shown > 0 && shown < text.size() && (text[shown] & 0xC0) == 0x80) --shown;  // keep characters whole
  std::string line = "\"";
  for (const char c : text.substr(0, shown)) {
    if (c == '\n') {
      line += "\\n";
    } else if (static_cast<unsigned char>(c) < ' ') {
      line += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      line += c;
    }
  }
  return line + (shown < text.size() ? "...\"" : "\"");
}

template <class T>
std::string describe_scalar(T number) {
  return fmt::format("{}", number);
}

[[noreturn]] void fail_kind(std::string_view key, std::string_view wanted, const Value& value) {
  fail("key {} should be {}, but is {}", key, wanted, describe(value));
}

template <class T>
const T* exactly(const Value* value, std::string_view key, std::string_view wanted) {
  if (value != nullptr && !std::holds_alternative<T>(*value)) fail_kind(key, wanted, *value);
  return std::get_if<T>(value);
}

// Reads any stored scalar that converts to `Result` without changing kind.
template <class Result>
std::optional<Result> number(const Value* value, std::string_view key, std::string_view wanted) {
  if (value == nullptr) return std::nullopt;
  return std::visit(
      [&]<class T>(const T& stored) -> Result {
        if constexpr (std::is_integral_v<T> || (std::is_floating_point_v<T> && std::is_floating_point_v<Result>)) {
          return static_cast<Result>(+stored);
        } else {
          fail_kind(key, wanted, *value);
        }
      },
      *value);
}

}  // namespace

std::string describe(const Value& value) {
  return std::visit(
      []<class T>(const T& stored) {
        if constexpr (kIsArray<T>) {
          constexpr size_t kShown = 6;
          std::string line = "[";
          for (size_t i = 0; i < std::min(kShown, stored.size()); ++i) {
            line += (i > 0 ? ", " : "") + describe_scalar(static_cast<typename T::value_type>(stored[i]));
          }
          return line + (stored.size() > kShown ? fmt::format(", ...] ({} values)", stored.size()) : "]");
        } else {
          return describe_scalar(stored);
        }
      },
      value);
}

bool holds_only(const Value& value, double number) {
  const auto equals = [number]<class T>(const T& stored) {
    if constexpr (std::is_arithmetic_v<T>) return static_cast<double>(stored) == number;
    return false;
  };
  return std::visit(
      [&]<class T>(const T& stored) {
        if constexpr (kIsArray<T>) {
          return std::all_of(stored.begin(), stored.end(),
                             [&](const typename T::value_type& one) { return equals(one); });
        } else {
          return equals(stored);
        }
      },
      value);
}

bool is_off(const Value& value) {
  const auto* text = std::get_if<std::string>(&value);
  return text != nullptr ? text->empty() : holds_only(value, 0);
}

void Metadata::set(std::string key, Value value) { entries_.insert_or_assign(std::move(key), std::move(value)); }

const Value* Metadata::find(std::string_view key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : &found->second;
}

std::optional<int64_t> Metadata::integer(std::string_view key) const {
  return number<int64_t>(find(key), key, "a whole number");
}

std::optional<double> Metadata::real(std::string_view key) const { return number<double>(find(key), key, "a number"); }

std::optional<bool> Metadata::flag(std::string_view key) const { return number<bool>(find(key), key, "true or false"); }

std::optional<std::string_view> Metadata::text(std::string_view key) const {
  const auto* stored = exactly<std::string>(find(key), key, "text");
  if (stored == nullptr) return std::nullopt;
  return *stored;
}

std::optional<std::vector<int64_t>> Metadata::integers(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  return std::visit(
      [&]<class T>(const T& stored) -> std::vector<int64_t> {
        if constexpr (std::is_integral_v<T>) {
          return {static_cast<int64_t>(+stored)};
        } else if constexpr (kIsArray<T>) {
          if constexpr (std::is_integral_v<typename T::value_type>) return {stored.begin(), stored.end()};
        }
        fail_kind(key, "a list of whole numbers", *value);
      },
      *value);
}

const std::vector<float>* Metadata::reals(std::string_view key) const {
  return exactly<std::vector<float>>(find(key), key, "a list of floats");
}

const std::vector<std::string>* Metadata::texts(std::string_view key) const {
  return exactly<std::vector<std::string>>(find(key), key, "a list of texts");
}

}  // namespace quern::gguf
