#pragma once

#include "gguf/reader.h"
#include "program/program.h"

namespace quern {

// Keys that stand in for the file's own, named without the family's prefix (`rope.freq_base`).
using KeyOverrides = gguf::Metadata;

// Turns a model file into a Program, with every key and tensor checked and accounted for. `file` must outlive the
// result. An MTP head is left out unless asked for, since it takes memory and slows prompts a little.
Program build_program(const gguf::File& file, const KeyOverrides& overrides = {}, bool with_mtp_head = false);

}  // namespace quern
