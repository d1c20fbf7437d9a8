// The vision tower and projector of a checkpoint, as llama.cpp's mmproj file.
#pragma once

#include "base/json.h"
#include "convert/plan.h"

namespace quern::convert {

// `config` is the whole of config.json.
bool has_vision_tower(const Json& config);
// `processor` holds the settings of the image processor.
void plan_projector(const Json& config, const Json& processor, Plan& plan);

}  // namespace quern::convert
