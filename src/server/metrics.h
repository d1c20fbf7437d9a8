#pragma once

#include <string>

#include "runtime/metrics.h"

namespace quern::server {

// Under llama-server's names where it has one.
std::string prometheus_text(const Metrics& metrics);

}  // namespace quern::server
