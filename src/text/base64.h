#pragma once

#include <string>
#include <string_view>

namespace quern {

std::string to_base64(std::string_view bytes);
// Empty unless `text` is Base64. White space is passed over, and the padding may be left out.
std::string from_base64(std::string_view text);

}  // namespace quern
