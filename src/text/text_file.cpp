#include "text/text_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>

#include "base/error.h"
#include "text/utf8.h"

namespace quern {
namespace {

using namespace std::string_view_literals;

// UTF-16 or UTF-32.
struct WideEncoding {
  size_t width;
  bool big_endian;
  std::string_view mark;

  char32_t unit(std::string_view bytes, size_t at) const {
    char32_t value = 0;
    for (size_t i = 0; i < width; ++i) {
      value = value << 8 | static_cast<uint8_t>(bytes[at + (big_endian ? i : width - 1 - i)]);
    }
    return value;
  }
};

// UTF-32 comes first because its little-endian mark begins with that of UTF-16.
constexpr std::array<WideEncoding, 4> kWideEncodings = {{
    {4, false, "\xFF\xFE\0\0"sv},
    {4, true, "\0\0\xFE\xFF"sv},
    {2, false, "\xFF\xFE"sv},
    {2, true, "\xFE\xFF"sv},
}};

// Latin, Greek, Cyrillic, Hebrew and Arabic letters lie below U+0900. Their high bytes are control codes that UTF-8
// text does not hold, so a majority of such units leaves no doubt.
bool is_clearly(const WideEncoding& encoding, std::string_view bytes) {
  if (bytes.size() % encoding.width != 0) return false;
  size_t alphabetic = 0;
  for (size_t at = 0; at < bytes.size(); at += encoding.width) {
    const char32_t unit = encoding.unit(bytes, at);
    if (unit < '\t' || unit > 0x10FFFF) return false;
    if (unit < 0x900) ++alphabetic;
  }
  return alphabetic * 2 > bytes.size() / encoding.width;
}

std::optional<WideEncoding> find_wide_encoding(std::string_view bytes) {
  for (const WideEncoding& encoding : kWideEncodings) {
    if (bytes.starts_with(encoding.mark)) return encoding;
  }
  for (const WideEncoding& encoding : kWideEncodings) {
    if (is_clearly(encoding, bytes)) return encoding;
  }
  return std::nullopt;
}

// In a file that has line feeds, a lone carriage return is content, such as a progress bar in a log.
std::string with_line_feeds(std::string_view text) {
  if (text.find('\r') == std::string_view::npos) return std::string(text);
  const bool has_line_feeds = text.find('\n') != std::string_view::npos;
  std::string clean;
  clean.reserve(text.size());
  for (const char c : text) {
    // Windows programs that convert line ends twice write CR CR LF.
    while (c == '\n' && clean.ends_with('\r')) clean.pop_back();
    clean += c == '\r' && !has_line_feeds ? '\n' : c;
  }
  return clean;
}

// The number of the line on which `start` ends.
size_t last_line(std::string_view start) { return 1 + std::ranges::count(with_line_feeds(start), '\n'); }

std::string to_utf8(const WideEncoding& encoding, std::string_view bytes, std::string_view name) {
  std::string text;
  size_t at = 0;
  for (; at + encoding.width <= bytes.size(); at += encoding.width) {
    char32_t code = encoding.unit(bytes, at);
    if (encoding.width == 2 && code >> 10 == 0xD800 >> 10 && at + 4 <= bytes.size()) {
      const char32_t second = encoding.unit(bytes, at + 2);
      if (second >> 10 != 0xDC00 >> 10) break;
      code = 0x10000 + ((code & 0x3FF) << 10 | (second & 0x3FF));
      at += 2;
    }
    if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) break;
    append_utf8(text, code);
  }
  if (at < bytes.size()) {
    fail("{}, line {}: the UTF-{} text is damaged or cut off; save it again as UTF-8", name, last_line(text),
         encoding.width * 8);
  }
  return text;
}

std::string clean_utf8(std::string_view text, std::string_view name) {
  constexpr std::string_view kMark = "\uFEFF";
  while (text.starts_with(kMark)) text.remove_prefix(kMark.size());

  const size_t valid = valid_utf8_length(text);
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    fail("{}, line {}: found a zero byte, so this is binary data or UTF-16 with no byte order mark; save it as UTF-8",
         name, last_line(text.substr(0, zero)));
  }
  if (valid < text.size()) {
    fail(
        "{}, line {}: byte 0x{:02X} is not valid UTF-8; save the text as UTF-8, or convert it from its encoding, "
        "as in `iconv -f WINDOWS-1252 -t UTF-8`",
        name, last_line(text.substr(0, valid)), static_cast<uint8_t>(text[valid]));
  }
  return with_line_feeds(text);
}

std::string read_to_end(std::FILE* file, std::string_view name) {
  constexpr size_t kChunk = 1 << 16;
  std::string bytes;
  while (std::feof(file) == 0) {
    const size_t size = bytes.size();
    bytes.resize(size + kChunk);
    const size_t count = std::fread(&bytes[size], 1, kChunk, file);
    if (std::ferror(file) != 0) fail("cannot read {}: {}", name, std::strerror(errno));
    bytes.resize(size + count);
  }
  return decode_text(bytes, name);
}

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

}  // namespace

std::string decode_text(std::string_view bytes, std::string_view name) {
  if (const auto wide = find_wide_encoding(bytes)) return clean_utf8(to_utf8(*wide, bytes, name), name);
  return clean_utf8(bytes, name);
}

std::string read_text_file(const std::filesystem::path& path) {
  const std::unique_ptr<std::FILE, CloseFile> file(std::fopen(path.c_str(), "rb"));
  if (!file) fail("cannot open {}: {}", path.native(), std::strerror(errno));
  return read_to_end(file.get(), path.native());
}

std::string read_standard_input() { return read_to_end(stdin, "standard input"); }

}  // namespace quern
