// What Ollama's routes share with the rest of the server.
#pragma once

#include <ctime>

#include "server/models/models.h"
#include "server/routes/routes.h"

namespace quern::server {

// Clients compare it with the Ollama release that brought a feature, so it is not Quern's own.
inline constexpr const char* kOllamaVersion = "0.13.0";

std::string rfc3339(std::time_t time);
inline int64_t nanoseconds(double seconds) { return static_cast<int64_t>(seconds * 1e9); }

// Seconds, or a text such as "1h30m".
std::optional<Seconds> read_keep_alive(const Field& field);
// The answer to a request that asks for nothing but that its model be unloaded, if `body` is one.
std::optional<std::string> unloading_reply(std::string_view path, const Field& body);

}  // namespace quern::server
