// Finds a picture's file in a message's part. Nothing is ever fetched from an address.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "base/json_field.h"

namespace quern {

struct PictureFile {
  std::string bytes;
  std::string label;  // the media type that the sender claims, if any
  std::string field;  // for errors
};

// From a data URI or Base64. A file:// address is read only if it lies under `media_folder`, which may be empty.
PictureFile read_picture_part(const Field& part, const std::filesystem::path& media_folder);

// A part for a file that the user has named, which fails unless it is a picture within the limits.
nlohmann::ordered_json picture_part_of(const std::filesystem::path& path);

}  // namespace quern
