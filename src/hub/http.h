#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace quern::hub {

struct HttpRequest {
  std::string url;
  std::string token;           // not passed on by a redirect to another host, port or scheme
  int64_t offset = 0;          // of the first byte wanted
  std::optional<int64_t> end;  // just past the last
  bool direct = false;         // whatever proxy the environment names
};

// The last reply, after redirects.
struct HttpReply {
  int status = 0;                              // 0 if no server answered
  std::map<std::string, std::string> headers;  // names in upper case
  std::string failure;                         // why the transfer broke, if it did

  bool ok() const { return failure.empty() && (status == 200 || status == 206); }
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

// Takes the next bytes of a successful reply, and where they start in the whole file: a server may ignore the offset.
using BodySink = std::function<void(int64_t position, std::string_view bytes)>;

HttpReply http_get(const HttpRequest& request, const BodySink& sink);

// Percent-encodes a path that starts with a slash, leaving its slashes.
std::string url_encoded(const std::string& path);
std::string url_decoded(std::string_view path);

}  // namespace quern::hub
