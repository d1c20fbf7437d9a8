#include "base/os/user_folders.h"

#include "base/os/process.h"

namespace quern {

namespace fs = std::filesystem;

fs::path home_path(const fs::path& inside) {
  const fs::path home = environment_value(kHomeVariable);
  return home.empty() ? home : (home / inside).make_preferred();
}

fs::path user_cache_folder() {
  if (fs::path chosen = environment_value("XDG_CACHE_HOME"); !chosen.empty()) return chosen;
  if (fs::path local = environment_value("LOCALAPPDATA"); kSystem == System::kWindows && !local.empty()) return local;
  return home_path(by_system(".cache", "Library/Caches", "AppData/Local"));
}

fs::path user_state_folder() {
  if (fs::path chosen = environment_value("XDG_STATE_HOME"); chosen.is_absolute()) return chosen;
  return home_path(by_system(".local/state", "Library/Application Support", "AppData/Local"));
}

}  // namespace quern
