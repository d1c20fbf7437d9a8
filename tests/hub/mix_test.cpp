// The types expected here are those that llama-quantize gives.
#include "quantize/mix.h"

#include "support/testing.h"

namespace quern::quantize {
namespace {

using enum WeightType;

struct Model {
  std::string family = "llama";
  uint32_t layers = 16;
  uint32_t value_heads = 8;  // of 32
  uint32_t experts = 0;
  uint32_t attention_interval = 1;
  bool tied = false;
  bool importance = false;

  MixRules rules(std::string_view mix) const {
    gguf::Metadata keys;
    keys.set("general.architecture", family);
    keys.set(family + ".block_count", layers);
    keys.set(family + ".attention.head_count", uint32_t{32});
    keys.set(family + ".attention.head_count_kv", value_heads);
    keys.set(family + ".expert_count", experts);
    std::vector<gguf::PlannedTensor> tensors = {{.name = tied ? "token_embd.weight" : "output.weight"}};
    // Backwards, since the order in the file must not count.
    for (int layer = layers - attention_interval; layer >= 0; layer -= attention_interval) {
      tensors.push_back({.name = fmt::format("blk.{}.attn_v.weight", layer)});
    }
    return {*find_mix(mix), keys, tensors, importance};
  }

  // For each layer with attention, the first digit in the name of the tensor's type.
  std::string bits(std::string_view mix, std::string_view tensor) const {
    std::string digits;
    for (uint32_t layer = 0; layer < layers; layer += attention_interval) {
      const std::string_view name = type_info(rules(mix).type_of(fmt::format("blk.{}.{}.weight", layer, tensor))).name;
      digits += name[name.find('Q') + 1];
    }
    return digits;
  }
};

TEST(Mix, IsFoundByNameShortNameOrNumber) {
  for (const char* name : {"Q4_K_M", "q4_k", "15"}) EXPECT_EQ(find_mix(name)->name, "Q4_K_M");
  EXPECT_EQ(find_mix("Q2_K")->name, "Q2_K");
  for (const char* name : {"", "Q4", "Q4_K_L", "4"}) EXPECT_EQ(find_mix(name), nullptr);
}

TEST(Mix, RaisesValuesAndDownProjections) {
  struct Row {
    const char* mix;
    const char* values;
    const char* down;
    char attention_output;
  };
  for (const Row& row : std::initializer_list<Row>{{"Q2_K", "4444444444444444", "3333333333333333", '3'},
                                                   {"Q2_K_S", "4444444444444444", "4422222222222222", '2'},
                                                   {"Q3_K_S", "3333333333333333", "3333333333333333", '3'},
                                                   {"Q3_K_M", "5544444444444444", "5444444444444444", '4'},
                                                   {"Q3_K_L", "5555555555555555", "5555555555555555", '5'},
                                                   {"IQ4_XS", "5555555555555555", "5544444444444444", '4'},
                                                   {"Q4_K_S", "5555444444444444", "5544444444444444", '4'},
                                                   {"Q4_K_M", "6644644644644666", "6644644644644666", '4'},
                                                   {"Q5_K_M", "6655655655655666", "6655655655655666", '5'}}) {
    EXPECT_EQ(Model().bits(row.mix, "attn_v"), row.values) << row.mix;
    EXPECT_EQ(Model().bits(row.mix, "ffn_down"), row.down) << row.mix;
    EXPECT_EQ(Model{.experts = 64}.bits(row.mix, "ffn_down_exps"), row.down) << row.mix;
    EXPECT_EQ(Model().bits(row.mix, "attn_output")[0], row.attention_output) << row.mix;
    EXPECT_EQ(Model().rules(row.mix).type_of("blk.0.ffn_up.weight"), find_mix(row.mix)->type);
  }
}

TEST(Mix, CountsOnlyTheLayersWithAttention) {
  EXPECT_EQ(Model{.attention_interval = 4}.bits("Q4_K_M", "attn_v"), "4466");
}

TEST(Mix, FollowsTheModelsProportions) {
  EXPECT_EQ(Model{.value_heads = 32}.bits("Q2_K", "attn_v")[0], '3');
  EXPECT_EQ(Model{.value_heads = 0}.bits("IQ4_NL", "attn_v")[0], '4');
  EXPECT_EQ(Model{.layers = 80}.bits("Q3_K_S", "attn_v")[9], '5');
  EXPECT_EQ((Model{.layers = 80, .value_heads = 32}.bits("Q3_K_S", "attn_v")[9]), '3');
  EXPECT_EQ(Model{.experts = 8}.bits("Q2_K", "attn_k")[0], '8');
  EXPECT_EQ(Model{.experts = 8}.bits("Q2_K", "attn_output")[0], '5');
}

TEST(Mix, ChangesTheFirstDownProjectionsWithImportance) {
  const Model model = {.importance = true};
  EXPECT_EQ(model.rules("Q4_0").type_of("blk.1.ffn_down.weight"), kQ4_1);
  EXPECT_EQ(model.rules("Q4_0").type_of("blk.2.ffn_down.weight"), kQ4_0);
  EXPECT_EQ(model.rules("IQ4_XS").type_of("blk.1.ffn_down.weight"), kIQ4_XS);
}

TEST(Mix, TreatsTiedEmbeddingsAsTheOutput) {
  EXPECT_EQ(Model().rules("Q4_0").type_of("token_embd.weight"), kQ4_0);
  EXPECT_EQ(Model().rules("Q4_0").type_of("output.weight"), kQ6_K);
  EXPECT_EQ(Model{.tied = true}.rules("Q4_0").type_of("token_embd.weight"), kQ6_K);
  EXPECT_EQ(Model{.tied = true}.rules("Q8_0").type_of("token_embd.weight"), kQ8_0);
}

TEST(Mix, FallsBackWhereRowsAreNotWholeBlocks) {
  for (const auto& [type, narrow] :
       {std::pair{kQ2_K, kQ4_0}, {kQ3_K, kQ4_0}, {kIQ4_XS, kIQ4_NL}, {kQ4_K, kQ5_0}, {kQ5_K, kQ5_1}, {kQ6_K, kQ8_0}}) {
    EXPECT_EQ(fitting_type(type, 512), type);
    EXPECT_EQ(fitting_type(type, 576), narrow);
    EXPECT_EQ(fitting_type(type, 40), kF16);
  }
}

}  // namespace
}  // namespace quern::quantize
