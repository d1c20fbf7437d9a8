// Qwen3 and the text of Qwen3-VL, dense and with experts.
#include "base/error.h"
#include "base/strings.h"
#include "convert/decoder.h"
#include "convert/families.h"
#include "convert/sentence_modules.h"

namespace quern::convert {

void plan_qwen3(const Json& config, Plan& plan) {
  config["attention_bias"].require_flag(false);
  plan_decoder(config.with_defaults(R"({"head_dim": 128})"), {.qk_norm = true, .window = qwen_window(config)}, plan);
}

// The score is the chance of "yes" against "no", after the prompt on which the model was trained.
void add_qwen3_reranker_head(Plan& plan) {
  const Names& tokens = *plan.metadata().texts("tokenizer.ggml.tokens");
  const int64_t yes = std::ranges::find(tokens, "yes") - tokens.begin();
  const int64_t no = std::ranges::find(tokens, "no") - tokens.begin();
  if (std::max(yes, no) == std::ssize(tokens)) fail("this reranker's vocabulary lacks the token yes or no");
  const std::string source = plan.has("lm_head.weight") ? "lm_head.weight" : plan.model() + "embed_tokens.weight";
  plan.add_rows("cls.output.weight", source, plan.count("embedding_length"), plan.vocabulary(), 2,
                [=](int64_t row) { return row == 0 ? yes : no; });
  plan.set("pooling_type", uint32_t{kRankPooling});
  plan.set("classifier.output_labels", Names{"yes", "no"});
  plan.metadata().set(
      "tokenizer.chat_template.rerank",
      std::string("<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the "
                  "Instruct provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n"
                  "<Instruct>: Given a web search query, retrieve relevant passages that answer the query\n<Query>: "
                  "{query}\n<Document>: {document}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"));
}

void plan_qwen3_moe(const Json& config, Plan& plan) {
  config["attention_bias"].require_flag(false);
  config["decoder_sparse_step"].require_real(1);
  if (!config["mlp_only_layers"].items().empty()) config["mlp_only_layers"].reject("is supported only when empty");
  if (!config["norm_topk_prob"].flag_or(false)) config["norm_topk_prob"].reject("is supported only as true");
  const Experts experts = {.source = "mlp.",
                           .count = config["num_local_experts"].otherwise(config["num_experts"]).count(),
                           .size = config["moe_intermediate_size"].count()};
  plan_decoder(config, {.qk_norm = true, .window = qwen_window(config), .experts = experts}, plan);
}

void plan_qwen3_vl(const Json& config, Plan& plan) {
  set_rope_sections(config, {24, 20, 20, 0}, plan);
  plan_qwen3(config.with_defaults(R"({"rope_theta": 5e5})"), plan);
}

void plan_qwen3_vl_moe(const Json& config, Plan& plan) {
  set_rope_sections(config, {24, 20, 20, 0}, plan);
  plan_qwen3_moe(config.with_defaults(R"({"rope_theta": 5e5, "norm_topk_prob": true})"), plan);
}

}  // namespace quern::convert
