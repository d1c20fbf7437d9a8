// A conversation in a file: {"quern_chat": 1, "messages": [...]}, with messages as in OpenAI's chat completions.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

namespace quern::cli {

// Replaces only an earlier saved chat.
void save_chat(const std::filesystem::path& path, const nlohmann::ordered_json& messages);

// Also takes any other object with `messages`, or the bare array. Gives them as chat::read_messages does.
nlohmann::ordered_json load_chat(const std::filesystem::path& path);

}  // namespace quern::cli
