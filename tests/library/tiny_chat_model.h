// Apart from the tests, since the engine's own names cannot share a file with those of quern.hpp.
#pragma once

#include <string>

namespace quern::test {

// The path of a hybrid model that speaks ChatML in ASCII, and never ends a reply.
std::string tiny_chat_model();

}  // namespace quern::test
