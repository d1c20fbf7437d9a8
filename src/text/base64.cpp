#include "text/base64.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cstdint>

#include "base/bits.h"

namespace quern {

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  // It also writes a final zero, where the string has one already.
  EVP_EncodeBlock(reinterpret_cast<uint8_t*>(text.data()), reinterpret_cast<const uint8_t*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::string from_base64(std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  const size_t count = std::min(digits.find('='), digits.size());
  if (count % 4 == 1 || digits.find_first_not_of('=', count) != std::string::npos) return "";
  digits.resize(round_up(count, 4), '=');
  std::string bytes(digits.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<uint8_t*>(bytes.data()),
                                   reinterpret_cast<const uint8_t*>(digits.data()), static_cast<int>(digits.size()));
  bytes.resize(size < 0 ? 0 : count * 3 / 4);
  return bytes;
}

}  // namespace quern
