// Arcee's AFM: Llama with a squared ReLU in place of the gate.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) { build_decoder(model, {.rope = kAdjacentRope, .gating = kReluSquared}); }

}  // namespace

const Family kArcee = {"arcee", build};

}  // namespace quern::models
