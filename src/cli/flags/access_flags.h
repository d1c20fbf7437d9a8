// Flags for who may reach a server, and how.
#pragma once

#include <optional>
#include <string>

#include "cli/flags/flags.h"
#include "server/access_control.h"

namespace quern::cli {

// The keys and the CORS flags.
void add_access_flags(Flags& flags, server::AccessOptions& access);

struct TlsFlags {
  std::optional<std::string> certificates;
  std::optional<std::string> key;

  void add_to(Flags& flags);
  // Nothing if neither flag was given.
  std::optional<server::TlsOptions> read() const;
};

// "/llm/" gives "/llm", and "/" nothing.
std::string to_path_prefix(std::string text);

}  // namespace quern::cli
