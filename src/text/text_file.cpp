#include "text/text_file.h"

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <boost/locale/utf.hpp>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <vector>

#include "base/error.h"
#include "text/utf8.h"

namespace quern {
namespace {

using namespace std::string_view_literals;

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

template <class Unit, boost::endian::order kOrder>
std::string to_utf8(std::string_view bytes, std::string_view name) {
  namespace utf = boost::locale::utf;
  std::vector<Unit> units(bytes.size() / sizeof(Unit));
  bytes.copy(reinterpret_cast<char*>(units.data()), sizeof(Unit) * units.size());
  for (Unit& unit : units) unit = boost::endian::conditional_reverse<kOrder, boost::endian::order::native>(unit);
  std::string text;
  bool whole = true;
  for (auto unit = units.begin(); whole && unit != units.end();) {
    const utf::code_point code = utf::utf_traits<Unit>::decode(unit, units.end());
    whole = utf::is_valid_codepoint(code);
    if (whole) utf::utf_traits<char>::encode(code, std::back_inserter(text));
  }
  if (!whole || bytes.size() % sizeof(Unit) != 0) {
    fail("{}, line {}: the UTF-{} text is damaged or cut off; save it again as UTF-8", name, last_line(text),
         8 * sizeof(Unit));
  }
  return text;
}

// By byte order mark. UTF-32 comes first because its little-endian mark begins with that of UTF-16.
constexpr std::pair<std::string_view, std::string (*)(std::string_view, std::string_view)> kWideEncodings[] = {
    {"\xFF\xFE\0\0"sv, to_utf8<uint32_t, boost::endian::order::little>},
    {"\0\0\xFE\xFF"sv, to_utf8<uint32_t, boost::endian::order::big>},
    {"\xFF\xFE"sv, to_utf8<uint16_t, boost::endian::order::little>},
    {"\xFE\xFF"sv, to_utf8<uint16_t, boost::endian::order::big>},
};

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

std::string read_to_end(std::FILE* file, std::string_view name, size_t max_bytes) {
  constexpr size_t kChunk = 1 << 16;
  std::string bytes;
  while (std::feof(file) == 0) {
    const size_t size = bytes.size();
    bytes.resize(size + kChunk);
    const size_t count = std::fread(&bytes[size], 1, kChunk, file);
    if (std::ferror(file) != 0) fail("cannot read {}: {}", name, std::strerror(errno));
    bytes.resize(size + count);
    if (bytes.size() > max_bytes) fail("{} is larger than the limit of {} bytes", name, max_bytes);
  }
  return bytes;
}

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

}  // namespace

std::string decode_text(std::string_view bytes, std::string_view name) {
  for (const auto& [mark, decode] : kWideEncodings) {
    if (bytes.starts_with(mark)) return clean_utf8(decode(bytes, name), name);
  }
  return clean_utf8(bytes, name);
}

std::string read_file(const std::filesystem::path& path, size_t max_bytes) {
  const std::string name = path.string();
  const std::unique_ptr<std::FILE, CloseFile> file(std::fopen(name.c_str(), "rb"));
  if (!file) fail("cannot open {}: {}", name, std::strerror(errno));
  return read_to_end(file.get(), name, max_bytes);
}

std::string read_text_file(const std::filesystem::path& path) { return decode_text(read_file(path), path.string()); }

std::string read_standard_input() {
  constexpr std::string_view kName = "standard input";
  return decode_text(read_to_end(stdin, kName, std::string::npos), kName);
}

}  // namespace quern
