#pragma once

#include <string_view>
#include <vector>

#include "gguf/reader.h"
#include "program/program.h"

namespace quern {

// Keys that stand in for the file's own, named without the family's prefix (`rope.freq_base`).
using KeyOverrides = gguf::Metadata;
// An override that no file has: the most positions that a sequence will reach. LongRoPE picks its factors by it.
inline constexpr std::string_view kContextInUse = "context_in_use";

// The values of general.architecture that are supported.
std::vector<std::string_view> family_names();

// Turns a model file into a Program, with every key and tensor checked and accounted for. `file` must outlive the
// result. An MTP head is left out unless asked for, since it takes memory and slows prompts a little.
Program build_program(const gguf::File& file, const KeyOverrides& overrides = {}, bool with_mtp_head = false);

// Adds the MTP head that a file of the same family holds alone (llama.cpp's mtp-*.gguf). False if it has none.
bool add_mtp_head(const gguf::File& file, Program& program, const KeyOverrides& overrides = {});

}  // namespace quern
