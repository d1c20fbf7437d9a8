#pragma once

#include <memory>

#include "program/backend.h"
#include "program/cut.h"

namespace quern {

// Runs each half of a program on its own back end. It serves only the program that `halves` came from. `expected` is
// roughly the capacity that will be loaded, and is used to estimate how much state fits in both memories. `second_name`
// describes the second half, as in "from layer 3".
std::unique_ptr<Backend> make_split_backend(Halves halves, std::unique_ptr<Backend> first,
                                            std::unique_ptr<Backend> second, const Capacity& expected,
                                            std::string second_name);

}  // namespace quern
