// openPangu Embedded: a plain decoder with biases.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) { build_decoder(model, {}); }

}  // namespace

const Family kPanguEmbedded = {"pangu-embedded", build};

}  // namespace quern::models
