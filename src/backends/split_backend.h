#pragma once

#include <memory>

#include "program/backend.h"
#include "program/cut.h"

namespace quern {

// Runs each half of a program on its own back end. It serves only the program that `halves` came from. `usual` is about
// the capacity that will be asked for, from which it works out how far both memories would stretch.
// `second_name` says what the second half is, as in "from layer 3".
std::unique_ptr<Backend> make_split_backend(Halves halves, std::unique_ptr<Backend> first,
                                            std::unique_ptr<Backend> second, const Capacity& usual,
                                            std::string second_name);

}  // namespace quern
