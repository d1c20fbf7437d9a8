#pragma once

#include <filesystem>
#include <functional>

#include "hub/resolve.h"

namespace quern {

// Downloads or converts a repository's model, with its projector and a drafter, so that it later opens offline.
std::filesystem::path pull_model(const hub::Request& request, const std::function<void(std::string_view)>& warn);

}  // namespace quern
