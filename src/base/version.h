#pragma once

namespace quern {

// CMakeLists.txt reads it from here.
inline constexpr const char* kQuernVersion = "0.1.0";

}  // namespace quern
