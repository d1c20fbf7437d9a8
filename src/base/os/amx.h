#pragma once

namespace quern {

// Asks the operating system to save AMX's tile registers for this process. They must not be used unless it agrees.
bool request_amx();

}  // namespace quern
