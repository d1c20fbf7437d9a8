#include <nlohmann/json.hpp>

#include "base/json_field.h"
#include "base/json_parse.h"
#include "base/os/process.h"
#include "base/progress.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/shared_flags.h"
#include "hub/http.h"

namespace quern::cli {
namespace {

std::string fetch(const hub::HttpRequest& request) {
  constexpr size_t kMaxBytes = 16 << 20;
  std::string text;
  const hub::HttpReply reply = hub::http_get(request, [&](int64_t /*position*/, std::string_view bytes) {
    text += bytes;
    if (text.size() > kMaxBytes) fail("the answer from {} is too long", request.url);
  });
  if (reply.status == 401) fail("the server wants its API key; give --api-key");
  if (reply.status == 0) fail("no server answers at {}; 'quern serve' starts one: {}", request.url, reply.failure);
  if (!reply.ok()) fail("{} answered with status {}", request.url, reply.status);
  return text;
}

}  // namespace

void ps(Arguments arguments) {
  std::string isa;
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string address;
  std::string key(environment_value("LLAMA_API_KEY"));
  Flags flags("quern ps [flags]", "Shows the models that a running server has loaded.");
  flags.add("--host ADDRESS", "the server's (default: 127.0.0.1)", host);
  flags.add("--port N", "its port (default: 8080)", port, 1);
  flags.add("--url URL", "or its whole address, for TLS or a prefix", address);
  flags.add("--api-key KEY", "its key (default: LLAMA_API_KEY)", key);
  add_general_flags(flags, isa);
  flags.parse(arguments);

  if (address.empty())
    address = fmt::format("http://{}:{}", host.find(':') == std::string::npos ? host : "[" + host + "]", port);
  if (address.ends_with('/')) address.pop_back();
  const auto answer =
      parse_json(fetch({.url = address + "/api/ps", .token = key, .direct = true}), "the server's answer");
  constexpr const char* kRow = "{:48} {:>10}  {:6}  {:>8}  {}\n";
  print(fmt::format(kRow, "NAME", "MEMORY", "DEVICE", "CONTEXT", "UNTIL"));
  for (const Field& model : Field(&answer)["models"].items()) {
    // A model that has no time limit gets a date a century ahead.
    const std::string until = model["expires_at"].text();
    print(fmt::format(kRow, model["name"].text(), size_text(static_cast<int64_t>(model["size"].real())),
                      model["size_vram"].real() > 0 ? "GPU" : "CPU", model["context_length"].integer(0),
                      until >= "2100" ? "its room is needed" : until));
  }
}

}  // namespace quern::cli
