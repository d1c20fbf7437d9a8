#include "server/page.h"

#include <fmt/core.h>

namespace quern::server {

std::optional<HttpResponse> page_response(std::string_view path) {
  for (const auto& [name, text] : page_files()) {
    if (!path.starts_with('/') || name != (path == "/" ? "index.html" : path.substr(1))) continue;
    const char* type = name.ends_with(".html") ? "html" : name.ends_with(".css") ? "css" : "javascript";
    // Whatever a model or a user writes, the page can neither run it nor fetch anything from elsewhere.
    const char* policy =
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
    return HttpResponse{200,
                        std::string(text),
                        fmt::format("text/{}; charset=utf-8", type),
                        {{"Content-Security-Policy", policy}, {"Cache-Control", "no-cache"}}};
  }
  return std::nullopt;
}

}  // namespace quern::server
