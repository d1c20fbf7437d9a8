#include "hub/settings.h"

#include <fstream>

#include "base/os/process.h"
#include "base/os/user_folders.h"
#include "base/strings.h"

namespace quern::hub {
namespace {

namespace fs = std::filesystem;

bool is_on(const char* variable) {
  return contains({"1", "ON", "YES", "TRUE"}, upper_case(environment_value(variable)));
}

// The first of the variables that is set, or else `name` in the client's home folder.
fs::path place_of(std::initializer_list<const char*> variables, const char* name) {
  for (const char* variable : variables) {
    if (fs::path stated = environment_value(variable); !stated.empty()) return stated;
  }
  if (const fs::path own = environment_value("HF_HOME"); !own.empty()) return own / name;
  if (const fs::path shared = environment_value("XDG_CACHE_HOME"); !shared.empty())
    return shared / "huggingface" / name;
  return home_path(fs::path(".cache/huggingface") / name);
}

}  // namespace

std::string hub_endpoint() {
  std::string endpoint(environment_value("HF_ENDPOINT"));
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint.empty() ? "https://huggingface.co" : endpoint;
}

bool hub_is_offline() { return is_on("HF_HUB_OFFLINE"); }

std::string hub_token() {
  std::string token(environment_value("HF_TOKEN"));
  if (token.empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
    std::ifstream(place_of({"HF_TOKEN_PATH"}, "token")) >> token;
  return token;
}

fs::path shared_cache_folder() { return place_of({"LLAMA_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, "hub"); }

}  // namespace quern::hub
