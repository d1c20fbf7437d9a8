#include "text/chat/parts.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "text/base64.h"
#include "text/utf8.h"

namespace quern::chat {

bool is_picture(const Field& part) {
  const std::string& type = part["type"].text();
  return type == "image_url" || type == "input_image" || type == "image";
}

nlohmann::ordered_json picture_part(std::string_view media_type, std::string_view file) {
  return {{"type", "image_url"},
          {"image_url", {{"url", fmt::format("data:{};base64,{}", media_type, to_base64(file))}}}};
}

void PartJoiner::add_text(std::string_view text) {
  if (text.empty()) return;
  if (std::exchange(follows_text_, true)) text_ += separator_;
  text_ += text;
}

void PartJoiner::add_other(const Field& part, bool is_new) {
  const Field type = part["type"];
  const std::string name = type.text().substr(0, valid_utf8_length(std::string_view(type.text()).substr(0, 60)));
  if (pictures_ == nullptr || !is_picture(part)) {
    const std::string_view readable = pictures_ == nullptr ? "text" : "text and pictures";
    if (is_new) type.reject(fmt::format("is '{}', but this model reads only {}", name, readable));
    return add_text(fmt::format("[{} left out: this model reads only {}]", name, readable));
  }
  try {
    text_ += pictures_->read(part, is_new);
    follows_text_ = false;
  } catch (const FieldError&) {
    if (is_new) throw;
    add_text(fmt::format("[{} left out: it could not be read]", name));
  }
}

}  // namespace quern::chat
