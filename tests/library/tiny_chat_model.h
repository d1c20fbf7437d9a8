// Apart from the tests, since the engine's own names cannot share a file with those of quern.hpp.
#pragma once

#include <string>

namespace quern::test {

// The path of a hybrid model that speaks ChatML in ASCII, and never ends a reply.
std::string tiny_chat_model();
// That of a LoRA adapter for it.
std::string tiny_adapter();
// That of a BERT which takes 16 tokens, one for each letter, with or without a reranker's head.
std::string tiny_bert(bool reranks);

}  // namespace quern::test
