#pragma once

#include <functional>

#include "server/http_error.h"

namespace quern::server {

struct LogOptions {
  // Takes a line, on any thread, and must not block.
  std::function<void(std::string_view)> write = [](std::string_view) {};
  bool every_request = false;  // and not only those that are refused
};

// Says in one line how a request ended. It never quotes the body.
class RequestLog {
 public:
  RequestLog() = default;
  // `options` must outlive it.
  RequestLog(const LogOptions& options, const HttpRequest& request);

  void answered(int status = 200) const;
  void refused(const HttpError& error) const;

 private:
  const LogOptions* options_ = nullptr;
  std::string request_;
};

}  // namespace quern::server
