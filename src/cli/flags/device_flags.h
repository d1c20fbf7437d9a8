#pragma once

#include "cli/flags/flags.h"
#include "runtime/devices.h"

namespace quern::cli {

// --device, --list-devices and -ngl
void add_device_flags(Flags& flags, DeviceOptions& device);

}  // namespace quern::cli
