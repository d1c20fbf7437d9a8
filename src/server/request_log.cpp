#include "server/request_log.h"

#include <fmt/core.h>

#include <algorithm>

namespace quern::server {
namespace {

// A client must not be able to forge lines, or to steer the terminal.
std::string printable(std::string_view text, size_t most) {
  std::string shown(text.substr(0, most));
  std::ranges::replace_if(shown, [](uint8_t byte) { return byte < ' ' || byte > '~'; }, '?');
  return shown;
}

// The message of a 400 may quote a value, and so may the path to a bias.
std::string reason_for(const Refusal& refusal) {
  constexpr std::string_view kBiases = "logit_bias";
  if (refusal.status != 400 || refusal.context > 0) return refusal.message;
  if (refusal.field.empty()) return "the request is malformed";
  return fmt::format("{} is at fault", refusal.field.starts_with(kBiases) ? kBiases : refusal.field);
}

}  // namespace

RequestLog::RequestLog(const LogOptions& options, const HttpRequest& request)
    : options_(&options),
      request_(request.method.empty() ? "-" : printable(request.method + " " + request.path, 100)) {}

void RequestLog::answered(int status) const {
  if (options_->every_request) options_->write(fmt::format("{} {}", request_, status));
}

void RequestLog::refused(const Refusal& refusal) const {
  options_->write(fmt::format("{} {}: {}", request_, refusal.status, printable(reason_for(refusal), 400)));
}

}  // namespace quern::server
