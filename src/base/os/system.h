// How the operating systems differ, where code outside this folder must know.
#pragma once

#include <string_view>

namespace quern {

enum class System { kLinux, kMacOs, kWindows };

#if defined(_WIN32)
inline constexpr System kSystem = System::kWindows;
#elif defined(__APPLE__)
inline constexpr System kSystem = System::kMacOs;
#else
inline constexpr System kSystem = System::kLinux;
#endif

template <class T>
constexpr T by_system(T on_linux, T on_macos, T on_windows) {
  return kSystem == System::kLinux ? on_linux : kSystem == System::kMacOs ? on_macos : on_windows;
}

inline constexpr std::string_view kLibrarySuffix = by_system(".so", ".dylib", ".dll");

}  // namespace quern
