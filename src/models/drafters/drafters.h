// Trained drafters that come in files of their own, in llama.cpp's forms.
#pragma once

#include "models/families.h"

namespace quern {

enum class DraftKind {
  kModel,  // a whole language model
  kMtp,    // a family's MTP head, or Gemma 4's assistant
  kEagle3,
  kDflash,
};

bool has_mtp_tensors(const gguf::File& file);
// What a file is to a model that it drafts for.
DraftKind draft_kind_of(const gguf::File& file);

// Adds the drafter in `file` to a program that has none; of a whole model, it takes the MTP head. Fails, and spoils
// `program`, if the two do not fit or the drafter is of an unknown variant. `file` must outlive the program.
// `overrides` are the model's, and apply only to a head of its own family.
void add_drafter(const gguf::File& file, Program& program, const KeyOverrides& overrides = {});

}  // namespace quern
