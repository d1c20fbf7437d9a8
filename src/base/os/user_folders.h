// Where each system keeps a user's files. A path is empty if the environment does not tell.
#pragma once

#include <filesystem>

#include "base/os/system.h"

namespace quern {

inline constexpr const char* kHomeVariable = by_system("HOME", "HOME", "USERPROFILE");

// `inside` the home folder.
std::filesystem::path home_path(const std::filesystem::path& inside);
// For what can be downloaded or computed again: $XDG_CACHE_HOME, or else ~/.cache, ~/Library/Caches or %LOCALAPPDATA%.
std::filesystem::path user_cache_folder();
// For a history: $XDG_STATE_HOME, or else ~/.local/state or ~/Library/Application Support.
std::filesystem::path user_state_folder();

}  // namespace quern
