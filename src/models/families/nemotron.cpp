// Nemotron 4, Minitron and Jais 2: LayerNorm, and a squared ReLU in place of the gate.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) { build_decoder(model, {.norm = NormKind::kLayer, .gating = kReluSquared}); }

}  // namespace

const Family kNemotron = {"nemotron", build};
const Family kJais2 = {"jais2", build};

}  // namespace quern::models
