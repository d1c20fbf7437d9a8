#include "server/access_control.h"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <boost/asio/ip/address.hpp>

#include "base/strings.h"
#include "server/http_error.h"

namespace quern::server {
namespace {

using Sha256 = std::array<uint8_t, SHA256_DIGEST_LENGTH>;

Sha256 sha256(std::string_view text) {
  Sha256 digest = {};
  if (SHA256(reinterpret_cast<const uint8_t*>(text.data()), text.size(), digest.data()) == nullptr)
    throw HttpError(500, "OpenSSL cannot compute SHA-256");
  return digest;
}

// "http://name:80" gives "name:80".
std::string_view without_scheme(std::string_view origin) {
  const size_t mark = origin.find("://");
  return mark == std::string_view::npos ? std::string_view() : origin.substr(mark + 3);
}

// "name:80" gives "name", and "[::1]:80" gives "::1".
std::string_view without_port(std::string_view host) {
  return host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':'));
}

bool is_address(const std::string& name) {
  boost::system::error_code error;
  boost::asio::ip::make_address(name, error);
  // After a percent sign, Asio takes any text as the name of a network interface.
  return !error && name.find('%') == std::string::npos;
}

// Comparing digests takes as long whatever the two lengths are, and wherever they differ.
bool is_same_secret(std::string_view given, std::string_view key) {
  return CRYPTO_memcmp(sha256(given).data(), sha256(key).data(), Sha256().size()) == 0;
}

}  // namespace

AccessControl::AccessControl(AccessOptions options, std::string own_host, bool on_loopback)
    : options_(std::move(options)), own_host_(std::move(own_host)), on_loopback_(on_loopback) {
  for (std::string& origin : options_.origins) {
    origin = lower_case(origin);
    if (origin.ends_with('/')) origin.pop_back();
  }
}

bool AccessControl::is_allowed(std::string_view origin) const {
  return (!options_.keys.empty() && options_.keys_admit_any_origin) ||
         std::ranges::any_of(options_.origins, [&](const auto& each) { return each == "*" || each == origin; });
}

// Whoever controls a name's DNS can point it at this machine, and their page then counts as the server's own origin.
// No stranger controls these.
bool AccessControl::is_own_name(std::string_view name) const {
  if (name == "localhost" || name.ends_with(".localhost") || name == "host.docker.internal") return true;
  if (name == lower_case(own_host_) || is_address(std::string(name))) return true;
  return std::ranges::any_of(options_.origins, [&](const std::string& origin) {
    return origin == "*" || without_port(without_scheme(origin)) == name;
  });
}

void AccessControl::check_origin(const HttpRequest& request, Headers& headers) const {
  const std::optional<std::string_view> origin = request.header("origin");
  if (origin && is_allowed(lower_case(*origin))) {
    headers.emplace_back("Access-Control-Allow-Origin", *origin);
    headers.emplace_back("Vary", "Origin");
    if (options_.credentials) headers.emplace_back("Access-Control-Allow-Credentials", "true");
    return;
  }
  const std::string host = lower_case(request.header("host").value_or("localhost"));
  if (origin && (host.empty() || without_scheme(lower_case(*origin)) != host)) {
    if (!options_.keys_admit_any_origin)
      throw HttpError(403, fmt::format("the origin {} may not use this server; add it to --cors-origins", *origin));
    throw HttpError(403, fmt::format("the origin {0} may not use this server; start it with --allow-origin {0} or with "
                                     "--api-key",
                                     *origin));
  }
  if (!options_.keys.empty()) return;
  // A page can load an address as an image or a script without naming its origin. A link to the chat page is fine.
  const std::string_view site = request.header("sec-fetch-site").value_or("");
  const bool opens_page = request.method == "GET" && request.header("sec-fetch-dest") == "document";
  if (!origin && !options_.keys_admit_any_origin && (site == "cross-site" || site == "same-site") && !opens_page &&
      !is_allowed(""))
    throw HttpError(403, "a page of another site may not use this server without naming its origin");
  // Other machines' programs call the server by whatever name it has, so off loopback only browsers are held to this.
  if ((origin || on_loopback_) && !is_own_name(without_port(host))) {
    throw HttpError(403, fmt::format("this server does not answer to the host {0}; start it with --allow-origin "
                                     "http://{0} or with --api-key",
                                     host));
  }
}

HttpResponse AccessControl::preflight(const HttpRequest& request) const {
  // To a browser, * covers neither Authorization nor a request with credentials, so it gets back what it asks for.
  const std::string asked(request.header("access-control-request-headers").value_or("authorization, content-type"));
  return {204,
          "",
          "",
          {{"Access-Control-Allow-Methods", options_.methods},
           {"Access-Control-Allow-Headers", options_.headers == "*" ? asked : options_.headers},
           {"Access-Control-Max-Age", "600"}}};
}

std::string_view AccessControl::check_key(const HttpRequest& request) const {
  if (options_.keys.empty()) return {};
  constexpr std::string_view kScheme = "bearer ";
  std::string_view bearer = request.header("authorization").value_or("");
  if (lower_case(bearer).starts_with(kScheme)) bearer.remove_prefix(kScheme.size());
  for (const std::string& key : options_.keys) {
    if (key.empty()) continue;
    if (is_same_secret(bearer, key) || is_same_secret(request.header("x-api-key").value_or(""), key)) return key;
  }
  throw HttpError(401, "the API key is missing or wrong; send it as 'Authorization: Bearer KEY' or 'X-Api-Key: KEY'");
}

void AccessControl::check_may_manage(const HttpRequest& request) const {
  // Through a proxy on this machine, every client would seem to be on loopback.
  const bool is_forwarded =
      request.header("forwarded") || request.header("x-forwarded-for") || request.header("x-real-ip");
  if (options_.keys.empty() && (!request.from_loopback || is_forwarded))
    throw HttpError(403, "without --api-key, only clients on the server's own machine may pull or delete models");
}

Owner cache_owner(std::string_view key, const Field& salt) {
  // A client whose variable is unset must not come to share its prompts.
  if (salt && salt.text().empty()) salt.reject("must not be empty");
  Owner owner = {};
  if (key.empty() && !salt) return owner;
  const std::string text = fmt::format("quern cache owner {} {}{}", key.size(), key, salt.text_or(""));
  std::copy_n(sha256(text).begin(), owner.size(), owner.begin());
  return owner;
}

}  // namespace quern::server
