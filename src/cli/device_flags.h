#pragma once

#include "api/devices.h"
#include "cli/flags.h"

namespace quern::cli {

// --device, --list-devices and -ngl
void add_device_flags(Flags& flags, DeviceOptions& device);

}  // namespace quern::cli
