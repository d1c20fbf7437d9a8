#pragma once

#include <string>
#include <string_view>

namespace quern::tokenizer {

// Unicode's normalization form C. Bytes that are not valid UTF-8 stay as they are.
std::string to_nfc(std::string_view text);

}  // namespace quern::tokenizer
