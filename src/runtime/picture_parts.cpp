#include "runtime/picture_parts.h"

#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "pictures/decode.h"
#include "text/base64.h"
#include "text/chat/parts.h"
#include "text/text_file.h"

namespace quern {
namespace {

namespace fs = std::filesystem;

PictureFile from_digits(const Field& field, std::string_view digits, std::string_view label) {
  PictureFile file = {from_base64(digits), lower_case(label), field.path()};
  if (file.bytes.empty() && !digits.empty()) field.reject("is not valid Base64");
  return file;
}

// As in llama-server, the name counts from the folder. One message for all faults tells nothing of what lies outside.
PictureFile from_folder(const Field& field, std::string_view name, const fs::path& folder) {
  if (folder.empty()) field.reject("names a file, and none is opened without --media-path; send a data URI");
  std::error_code error;
  const fs::path root = fs::canonical(folder, error);
  const fs::path path = fs::canonical(root / name, error);
  if (error || root.empty() || std::ranges::mismatch(root, path).in1 != root.end() || !fs::is_regular_file(path, error))
    field.reject("names no file in the media folder");
  return {with_field(field.path(), [&] { return read_file(path, pictures::kMaxFileBytes); }), "", field.path()};
}

PictureFile from_address(const Field& field, const fs::path& media_folder) {
  const std::string_view address = field.text();
  const size_t colon = address.substr(0, 16).find(':');
  if (colon == std::string_view::npos) return from_digits(field, address, "");
  const std::string scheme = lower_case(address.substr(0, colon));
  std::string_view rest = address.substr(colon + 1);
  if (scheme == "file" && take_prefix(rest, "//")) return from_folder(field, rest, media_folder);
  if (scheme != "data") field.reject("is an address, and none is fetched; send the picture as a data URI");
  const size_t comma = rest.find(',');
  if (comma == std::string_view::npos || !lower_case(rest.substr(0, comma)).ends_with(";base64"))
    field.reject("must have the form data:image/png;base64,...");
  return from_digits(field, rest.substr(comma + 1), rest.substr(0, rest.find(';')));
}

}  // namespace

PictureFile read_picture_part(const Field& part, const fs::path& media_folder) {
  if (part["type"].text() != "image") {
    const Field address = part["image_url"];
    return from_address(address.is_object() ? address["url"] : address, media_folder);
  }
  const Field source = part["source"];
  if (source["type"].one_of({"base64", "url"}) == "url") return from_address(source["url"], media_folder);
  return from_digits(source["data"], source["data"].text(), source["media_type"].text_or(""));
}

nlohmann::ordered_json picture_part_of(const fs::path& path) {
  const std::string bytes = read_file(path, pictures::kMaxFileBytes);
  return with_field(path.string(), [&] {
    pictures::decode(bytes);
    return chat::picture_part(pictures::read_header(bytes).media_type, bytes);
  });
}

}  // namespace quern
