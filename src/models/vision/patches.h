#pragma once

#include "models/vision/vision_model.h"

namespace quern {

// The tower's input for each of a tile's patches, row by row.
std::vector<float> patch_inputs(const VisionModel& vision, const pictures::Image& tile);

}  // namespace quern
