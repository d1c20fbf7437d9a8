#include "pictures/orientation.h"

#include <algorithm>

#include "base/strings.h"

namespace quern::pictures {
namespace {

constexpr std::string_view kExifMark = {"Exif\0\0", 6};
constexpr size_t kOrientationTag = 0x112;

// By the tag's value.
constexpr Orientation kOrientations[] = {{},
                                         {},
                                         {true, false, false},
                                         {true, true, false},
                                         {false, true, false},
                                         {false, false, true},
                                         {false, true, true},
                                         {true, true, true},
                                         {true, false, true}};

// As much of it as there is.
std::string_view part(std::string_view bytes, size_t at, size_t size) {
  return bytes.substr(std::min(at, bytes.size()), size);
}

size_t number(std::string_view bytes, size_t at, size_t size, bool big_endian) {
  size_t value = 0;
  for (int shift = 0; const uint8_t byte : part(bytes, at, size)) {
    value = big_endian ? value << 8 | byte : value | size_t{byte} << shift;
    shift += 8;
  }
  return value;
}

}  // namespace

// A segment is 0xFF, its kind, and a length that counts itself. The pixels begin at kind 0xDA.
std::string_view exif_of_jpeg(std::string_view file) {
  for (size_t at = 2; at + 4 < file.size() && file[at] == '\xFF' && file[at + 1] != '\xDA';) {
    const size_t size = file[at + 1] == '\xFF' ? 1 : 2 + number(file, at + 2, 2, true);
    const std::string_view data = part(part(file, at, size), 4, size);
    if (file[at + 1] == '\xE1' && data.starts_with(kExifMark)) return data;
    at += size;
  }
  return {};
}

// A chunk is a length, a name, the data and a checksum.
std::string_view exif_of_png(std::string_view file) {
  for (size_t at = 8; at < file.size(); at += 12 + number(file, at, 4, true)) {
    if (part(file, at + 4, 4) == "eXIf") return part(file, at + 8, number(file, at, 4, true));
  }
  return {};
}

// A chunk is a name, a length and the data, padded to an even length.
std::string_view exif_of_webp(std::string_view file) {
  for (size_t at = 12; at < file.size(); at += 8 + (number(file, at + 4, 4, false) + 1) / 2 * 2) {
    if (part(file, at, 4) == "EXIF") return part(file, at + 8, number(file, at + 4, 4, false));
  }
  return {};
}

// The data is a TIFF file, whose first directory has a count and then entries of a tag, a type, a count and a value.
Orientation Orientation::of(std::string_view exif) {
  take_prefix(exif, kExifMark);
  const bool big_endian = exif.starts_with("MM");
  const size_t directory = number(exif, 4, 4, big_endian);
  for (size_t entry = 0; entry < number(exif, directory, 2, big_endian); ++entry) {
    const size_t at = directory + 2 + 12 * entry;
    const size_t value = number(exif, at + 8, 2, big_endian);
    if (number(exif, at, 2, big_endian) == kOrientationTag && value < std::size(kOrientations))
      return kOrientations[value];
  }
  return {};
}

Image Orientation::upright(Image stored) const {
  if (!mirrors_x && !mirrors_y && !transposes) return stored;
  const auto [width, height] = stored.size;
  Image image(upright(stored.size));
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      std::copy_n(stored.at(mirrors_x ? width - 1 - x : x, mirrors_y ? height - 1 - y : y), kColors,
                  transposes ? image.at(y, x) : image.at(x, y));
    }
  }
  return image;
}

}  // namespace quern::pictures
