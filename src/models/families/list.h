// Each of these appends one family's whole forward pass to the builder's program.
#pragma once

#include "models/builder.h"

namespace quern::models {

void build_gemma3(const Builder& model);
void build_gemma4(const Builder& model);
void build_gpt2(const Builder& model);
void build_kimi_k3(const Builder& model);
void build_kimi_linear(const Builder& model);
void build_lfm2(const Builder& model);
void build_lfm2moe(const Builder& model);
void build_llama(const Builder& model);
void build_qwen2(const Builder& model);
void build_qwen3(const Builder& model);
void build_qwen3moe(const Builder& model);
void build_qwen35(const Builder& model);
void build_qwen35moe(const Builder& model);

// These add the file's MTP head to a program that is otherwise whole.
void add_qwen35_mtp_head(const Builder& model);
void add_qwen35moe_mtp_head(const Builder& model);

}  // namespace quern::models
