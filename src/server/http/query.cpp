#include "base/split.h"
#include "base/strings.h"
#include "server/http/http.h"

namespace quern::server {

// Boost has no decoder before version 1.81, and libcurl is loaded only for downloads.
std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    const char first = text.front();
    text.remove_prefix(1);
    const auto byte = first == '%' ? take_hex(text, 2) : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : first == '+' ? ' ' : first;
  }
  return decoded;
}

std::optional<std::string> HttpRequest::parameter(std::string_view name) const {
  for (const std::string& field : split(std::string_view(query).substr(query.empty() ? 0 : 1), '&')) {
    std::string_view rest = field;
    if (!take_prefix(rest, name) || !(rest.empty() || take_prefix(rest, "="))) continue;
    return percent_decoded(rest);
  }
  return std::nullopt;
}

}  // namespace quern::server
