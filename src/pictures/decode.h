// Reads JPEG, PNG and WebP files. An error's message says what is wrong with "the picture".
#pragma once

#include <string_view>

#include "pictures/image.h"

namespace quern::pictures {

inline constexpr int64_t kMaxFileBytes = 32 << 20;
inline constexpr int64_t kMaxPixels = 1 << 26;
inline constexpr int kMaxSide = 1 << 15;
// The most that decoding takes. Only one picture is decoded at a time.
inline constexpr int64_t kDecodingBytes = 12 * kMaxPixels;

struct Header {
  std::string_view media_type;  // such as image/png
  Size size;                    // when it is upright
};

// Decodes no pixel, so it refuses at once a picture that is beyond the limits.
Header read_header(std::string_view file);

// Upright, and on white where it is transparent.
Image decode(std::string_view file);

}  // namespace quern::pictures
