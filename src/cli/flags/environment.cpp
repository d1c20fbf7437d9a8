#include "cli/flags/environment.h"

#include <algorithm>
#include <map>
#include <span>

#include "base/os/process.h"
#include "base/strings.h"

namespace quern::cli {
namespace {

constexpr std::string_view kPrefix = "LLAMA_ARG_";
constexpr std::string_view kNegation = "NO_";

// Any other variable is named after its flag: LLAMA_ARG_CTX_SIZE stands for --ctx-size.
const std::map<std::string_view, std::string_view> kOtherFlags = {
    {"BATCH", "batch-size"},
    {"ENDPOINT_METRICS", "metrics"},
    {"ENDPOINT_SLOTS", "slots"},
    {"N_PARALLEL", "parallel"},
    {"ROPE_SCALING_TYPE", "rope-scaling"},
    {"SPEC_DRAFT_CACHE_TYPE_K", "spec-draft-type-k"},
    {"SPEC_DRAFT_CACHE_TYPE_V", "spec-draft-type-v"},
    {"SPEC_DRAFT_HF_REPO", "spec-draft-hf"},
    {"THINK", "reasoning-format"},
    {"THINK_BUDGET", "reasoning-budget"},
    {"UBATCH", "ubatch-size"},
};

// Each list holds the starts of names.
constexpr std::string_view kForServers[] = {
    "AGENT",     "ALIAS",      "ALLOW_",     "API_",      "CACHE_PROMPT", "CACHE_RAM",
    "CONNECT",   "CORS_",      "EMBEDDINGS", "ENDPOINT_", "HOST",         "KV_UNIFIED_PER_SLOT",
    "MCP_",      "MEDIA_",     "MODELS_",    "POOLING",   "PORT",         "PREFILL_",
    "RERANKING", "REUSE_PORT", "SLOT_",      "SSE_",      "SSL_",         "STATIC_PATH",
    "TAGS",      "TIMEOUT",    "TOOLS",      "UI",        "WEBUI"};
constexpr std::string_view kForReplies[] = {
    "CHAT_",      "IMAGE_",      "CONTEXT_SHIFT",      "DRAFT_",    "FREQUENCY_", "JINJA",     "MIN_P",
    "MMPROJ",     "MODEL_DRAFT", "N_GPU_LAYERS_DRAFT", "N_PREDICT", "PRESENCE_",  "REASONING", "REPEAT_",
    "SKIP_CHAT_", "SPEC_",       "TEMPERATURE",        "THINK",     "TOP_"};
constexpr std::string_view kHarmless[] = {"BACKEND_SAMPLING", "CACHE_IDLE_",     "CACHE_REUSE", "CHECKPOINT_",
                                          "CONT_BATCHING",    "CTX_CHECKPOINTS", "DEFRAG_",     "FIT_",
                                          "LAZY_MODE",        "LOAD_MODE",       "LOG_",        "MMPROJ_AUTO",
                                          "MMPROJ_OFFLOAD",   "MOE_CACHE_",      "N_CPU_FFN",   "PERF",
                                          "SHOW_TIMINGS",     "SPEC_DRAFT_",     "SSE_",        "TAGS",
                                          "THREADS_HTTP"};

// Flags of which only one may be given.
const std::vector<std::vector<std::string>> kRivals = {
    {"model", "hf-repo"},
    {"chat-template", "chat-template-file"},
    {"spec-draft-model", "spec-draft-hf"},
};

bool is_among(std::span<const std::string_view> starts, std::string_view name) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return name.starts_with(start); });
}

std::string flag_for(std::string_view name) {
  if (const auto other = kOtherFlags.find(name); other != kOtherFlags.end()) return std::string(other->second);
  std::string flag = lower_case(name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

VariableScope scope_of(std::string_view name) {
  return is_among(kForServers, name)   ? VariableScope::kServer
         : is_among(kForReplies, name) ? VariableScope::kReplies
                                       : VariableScope::kModel;
}

}  // namespace

std::string flag_of_setting(std::string_view key) {
  if (!take_prefix(key, kPrefix)) key.remove_prefix(std::min(key.find_first_not_of('-'), key.size()));
  return flag_for(key);
}

std::vector<Variable> variables_for(VariableScope scope) {
  std::vector<Variable> variables;
  for (const std::string_view text : environment_entries()) {
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) continue;
    Variable variable = {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
    if (variable.name == "LLAMA_API_KEY" && scope == VariableScope::kServer && !variable.value.empty()) {
      variables.push_back({variable.name, variable.value, "api-key", false, false, {"api-key-file"}});
    }
    if (!text.starts_with(kPrefix)) continue;
    std::string_view name = text.substr(kPrefix.size(), equals - kPrefix.size());
    variable.negated = take_prefix(name, kNegation);
    if (scope_of(name) > scope) continue;
    variable.flag = flag_for(name);
    // LLAMA_ARG_NO_HOST is about a GPU's buffers.
    variable.harmless = is_among(kHarmless, name) || variable.name == "LLAMA_ARG_NO_HOST";
    for (const std::vector<std::string>& rivals : kRivals) {
      if (std::ranges::count(rivals, variable.flag) > 0) variable.rivals = rivals;
    }
    if (variable.flag == "hf-file") variable.rivals = {"model"};
    variables.push_back(std::move(variable));
  }
  // A negation has the last word.
  std::ranges::sort(variables, {}, [](const Variable& each) { return std::pair(each.negated, each.name); });
  return variables;
}

}  // namespace quern::cli
