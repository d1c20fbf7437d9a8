// What changes in a language model when it takes pictures.
#include <algorithm>

#include "base/error.h"
#include "models/vision/vision_model.h"

namespace quern {
namespace {

using Style = pictures::Tiling::Style;

bool belong_together(Style style, const std::string& family) {
  switch (style) {
    case Style::kSmolVlm: return family == "llama";
    case Style::kGemma3: return family == "gemma3";
    case Style::kGemma4: return family == "gemma4";
    case Style::kQwen: return family.starts_with("qwen3vl") || family.starts_with("qwen35");
    default: return family.starts_with("lfm2");
  }
}

// The op ends the layer that the one before it is in.
void insert(Program& program, size_t at, const Splice& op) {
  program.ops.insert(program.ops.begin() + at, op);
  for (size_t& start : program.layer_starts) start += start >= at ? 1 : 0;
  if (program.mtp_head) ++program.mtp_head->first_op;
}

// Returns the residual stream. An MTP head only guesses, so it does without the pictures.
Value splice_embeddings(Program& program) {
  Value stream;
  for (size_t op = program.mtp_head ? program.mtp_head->first_op : program.ops.size(); op-- > 0;) {
    const auto* embed = std::get_if<Embed>(&program.ops[op]);
    if (embed == nullptr || embed->table.name != "token_embd.weight") continue;
    stream = embed->out;
    insert(program, op + 1, {stream});
  }
  return stream;
}

// The pairs take the three axes in turn, for as long as the sections of rows and columns last.
void use_m_rope(const gguf::Metadata& metadata, Program& program) {
  const std::string key = program.family + ".rope.dimension_sections";
  const std::vector<int64_t> sections = metadata.integers(key).value_or(std::vector<int64_t>());
  if (sections.size() < 3) fail("the model file lacks the key {}, which pictures need", key);
  for (Rope& rope : program.ropes) {
    for (int pair = 0; pair < rope.pairs(); ++pair)
      rope.axes.push_back(pair / 3 < sections[pair % 3] ? static_cast<Rope::Axis>(pair % 3) : Rope::kTime);
  }
}

void attend_within_tiles(const VisionModel& vision, bool only_windowed, Program& program) {
  program.whole_tile_tokens = vision.tiling.most_tile_tokens();
  for (Op& op : program.ops) {
    if (auto* attention = std::get_if<Attention>(&op))
      attention->sees_whole_tiles = !only_windowed || program.caches[attention->cache].windowed;
  }
}

bool has_layer_inputs(const gguf::Metadata& metadata) {
  return metadata.integer("gemma4.embedding_length_per_layer_input").value_or(0) > 0;
}

}  // namespace

void add_picture_inputs(const VisionModel& vision, const gguf::Metadata& metadata, Program& program) {
  const Style style = vision.tiling.style;
  const int width = vision.text_width();
  if (!belong_together(style, program.family))
    fail("it is of the type {}, which is not for a model of the family {}", vision.kind, program.family);
  if (width != program.embedding.width)
    fail("it is for a model with {} features, but this one has {}", width, program.embedding.width);

  const Value stream = splice_embeddings(program);
  for (int layer = 1; layer <= vision.deep_layers && layer < std::ssize(program.layer_starts); ++layer)
    insert(program, program.layer_starts[layer], {stream, layer * width, true});
  if (style == Style::kQwen) use_m_rope(metadata, program);
  if (style == Style::kGemma3) attend_within_tiles(vision, false, program);
  // No key says so, but the small models, which have an input for each layer, stay causal.
  if (style == Style::kGemma4 && !has_layer_inputs(metadata)) attend_within_tiles(vision, true, program);
}

}  // namespace quern
