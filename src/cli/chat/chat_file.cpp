#include "cli/chat/chat_file.h"

#include <nlohmann/json.hpp>

#include "base/json_field.h"
#include "base/json_parse.h"
#include "base/os/atomic_file.h"
#include "base/os/overwrite.h"
#include "text/chat/messages.h"
#include "text/text_file.h"

namespace quern::cli {
namespace {

// Pictures stay as parts until there is a model to read them.
struct AnyPicture final : chat::PictureReader {
  std::string read(const Field& /*part*/, bool /*is_new*/) override { return ""; }
  MarkedText restore(MarkedText rendered) override { return rendered; }
};

}  // namespace

void save_chat(const std::filesystem::path& path, const nlohmann::ordered_json& messages) {
  check_same_kind(path, R"({"quern_chat":)", "a saved chat");
  std::string text = R"({"quern_chat": 1, "messages": [)";
  for (const auto& message : messages) text += (text.ends_with('[') ? "\n  " : ",\n  ") + to_text(message);
  text += "\n]}\n";
  AtomicFile file(path);
  file.write(text.data(), text.size());
  file.commit();
}

nlohmann::ordered_json load_chat(const std::filesystem::path& path) {
  const auto document = parse_json(read_text_file(path), path.string());
  return with_field(path.string(), [&] {
    const auto& given = document.is_object() ? Field(&document)["messages"].json() : document;
    AnyPicture unread;
    nlohmann::ordered_json messages = chat::read_messages(given, &unread);
    for (size_t i = 0; i < given.size(); ++i) {
      const Field content = Field(&given[i])["content"];
      if (content.is_array() && std::ranges::any_of(content.items(), chat::is_picture))
        messages[i]["content"] = content.json();
    }
    return messages;
  });
}

}  // namespace quern::cli
