#include "cli/flags/access_flags.h"

#include <algorithm>

#include "base/error.h"
#include "cli/flags/api_keys.h"
#include "cli/flags/values.h"
#include "text/text_file.h"

namespace quern::cli {
namespace {

bool has_only(std::string_view text, std::string_view signs) {
  return std::ranges::all_of(text, [signs](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           signs.find(c) != std::string_view::npos;
  });
}

void add_origins(std::vector<std::string>& origins, const std::string& list) {
  for (const std::string& item : split(list, ',')) {
    const std::string origin = trimmed(item);
    if (origin != "*" && origin.find("://") == std::string::npos)
      fail("'{}' is not an origin such as http://localhost:3000", origin);
    origins.push_back(origin);
  }
}

// The list becomes the value of a header.
Flags::Handler name_list(std::string& target) {
  return [&target](const std::string& text) {
    if (!has_only(text, "-_.*, ")) fail("the names may have only letters, digits and the signs - _ . *");
    target = trimmed(text);
  };
}

}  // namespace

void add_access_flags(Flags& flags, server::AccessOptions& access) {
  flags.heading("Access");
  flags.add("--api-key KEY,...", "answer only requests with one of these keys (default: LLAMA_API_KEY)",
            [&access](const std::string& text) { add_listed_keys(access.keys, text); });
  flags.add("--api-key-file FILE", "the same, with one key on each line",
            [&access](const std::string& path) { add_keys_of_file(access.keys, path); });
  flags.add("--allow-origin URL,...", "web pages that may use a server without keys; * for all",
            [&access](const std::string& text) { add_origins(access.origins, text); });
  flags.add("--cors-origins URL,...", "the only ones that may, even with keys; localhost for the server's own",
            [&access](const std::string& text) {
              access.keys_admit_any_origin = false;
              if (text != "localhost") add_origins(access.origins, text);
            });
  flags.add("--cors-methods LIST", "the methods that they may use (default: GET, POST)", name_list(access.methods));
  flags.add("--cors-headers LIST", "the headers that they may send (default: *)", name_list(access.headers));
  flags.set("--cors-credentials", "let them send cookies", access.credentials);
  flags.set("--no-cors-credentials", "do not (default)", access.credentials, false);
}

void TlsFlags::add_to(Flags& flags) {
  flags.add("--ssl-cert-file FILE", "speak HTTPS, with this chain of certificates in PEM form",
            [this](const std::string& path) { certificates = read_text_file(path); });
  flags.add("--ssl-key-file FILE", "and this private key",
            [this](const std::string& path) { key = read_text_file(path); });
}

std::optional<server::TlsOptions> TlsFlags::read() const {
  if (!certificates && !key) return std::nullopt;
  if (!certificates || !key) fail("TLS needs both --ssl-cert-file and --ssl-key-file");
  return server::TlsOptions{*certificates, *key};
}

std::string to_path_prefix(std::string text) {
  if (text.ends_with('/')) text.pop_back();
  const bool is_path =
      text.starts_with('/') && (text + "/").find("//") == std::string::npos && has_only(text, "/-._~%@:+");
  if (!text.empty() && !is_path) fail("'{}' is not a path such as /llm", text);
  return text;
}

}  // namespace quern::cli
