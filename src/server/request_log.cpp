#include "server/request_log.h"

#include <fmt/core.h>

#include <algorithm>

namespace quern::server {
namespace {

// A client must not be able to forge lines, or to steer the terminal.
std::string printable(std::string_view text, size_t max) {
  std::string shown(text.substr(0, max));
  std::ranges::replace_if(shown, [](uint8_t byte) { return byte < ' ' || byte > '~'; }, '?');
  return shown;
}

// The message of a 400 may quote a value, and so may the path to a bias.
std::string reason_for(const HttpError& error) {
  constexpr std::string_view kBiases = "logit_bias";
  if (error.status != 400 || error.context > 0) return error.message;
  if (error.field.empty()) return "the request is malformed";
  return fmt::format("{} is at fault", error.field.starts_with(kBiases) ? kBiases : error.field);
}

}  // namespace

RequestLog::RequestLog(const LogOptions& options, const HttpRequest& request)
    : options_(&options),
      request_(request.method.empty() ? "-" : printable(request.method + " " + request.path, 100)) {}

void RequestLog::answered(int status) const {
  if (options_->every_request) options_->write(fmt::format("{} {}", request_, status));
}

void RequestLog::refused(const HttpError& error) const {
  options_->write(fmt::format("{} {}: {}", request_, error.status, printable(reason_for(error), 400)));
}

}  // namespace quern::server
