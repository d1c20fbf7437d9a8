// What the environment says about the hub, read as its own client reads it.
#pragma once

#include <filesystem>
#include <string>

namespace quern::hub {

// With no slash at its end.
std::string hub_endpoint();
bool hub_is_offline();
// HF_TOKEN, or else the one that `hf auth login` has stored. Empty if there is none.
std::string hub_token();
// Where that client and llama.cpp keep their downloads. Empty if there is no home folder.
std::filesystem::path shared_cache_folder();

}  // namespace quern::hub
