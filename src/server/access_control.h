// Decides who may use the server, and whose cached prompts they share.
#pragma once

#include <string>
#include <vector>

#include "base/json_field.h"
#include "engine/owner.h"
#include "server/http/http.h"

namespace quern::server {

struct AccessOptions {
  std::vector<std::string> keys;
  std::vector<std::string> origins;   // of web pages that may use a server without keys; "*" for all
  bool keys_admit_any_origin = true;  // or else `origins` holds for a server with keys too
  // What those pages may send. The two texts are the values of headers.
  std::string methods = "GET, POST";
  std::string headers = "*";
  bool credentials = false;  // cookies and the like
};

class AccessControl {
 public:
  AccessControl(AccessOptions options, std::string own_host, bool on_loopback);

  // Throws a HttpError for a web page that may not use the server. For one that may, adds the headers that say so.
  void check_origin(const HttpRequest& request, Headers& headers) const;
  // The answer to a browser that asks what a page may send.
  HttpResponse preflight(const HttpRequest& request) const;
  // Gives the key that the request holds, which is empty if the server has none.
  std::string_view check_key(const HttpRequest& request) const;
  // Throws a HttpError unless a request that has passed the other checks may also download and delete models.
  void check_may_manage(const HttpRequest& request) const;

 private:
  bool is_allowed(std::string_view origin) const;
  bool is_own_name(std::string_view name) const;

  AccessOptions options_;
  std::string own_host_;
  bool on_loopback_;
};

// One for each API key and `cache_salt`. Saved caches hold it, so it is a digest that gives neither away.
Owner cache_owner(std::string_view key, const Field& salt);

}  // namespace quern::server
