// The multi-token prediction (MTP) head that follows a model's last layer in some files.
#pragma once

#include "models/builder.h"

namespace quern::models {

bool has_mtp_head(const Builder& model);
// Adds the head to a program that is otherwise whole. `add_layer` adds its one layer, in place on x.
void add_mtp_head(const Builder& model, void (*add_layer)(const Builder& layer, Value x));

}  // namespace quern::models
