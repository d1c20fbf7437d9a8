// The EXIF tag by which cameras tell how a picture is to be turned. The decoders leave it to their callers.
#pragma once

#include <string_view>

#include "pictures/image.h"

namespace quern::pictures {

// Each gives the file's EXIF data, or nothing.
std::string_view exif_of_jpeg(std::string_view file);
std::string_view exif_of_png(std::string_view file);
std::string_view exif_of_webp(std::string_view file);

// The stored picture is first mirrored, and then its rows may become columns.
struct Orientation {
  bool mirrors_x = false;
  bool mirrors_y = false;
  bool transposes = false;

  // Damaged data leaves the picture as it is stored.
  static Orientation of(std::string_view exif);

  Size upright(Size stored) const { return transposes ? Size{stored.height, stored.width} : stored; }
  Image upright(Image stored) const;
};

}  // namespace quern::pictures
