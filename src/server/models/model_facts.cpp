#include "server/models/model_facts.h"

#include <chrono>

#include "base/error.h"
#include "hub/digest.h"
#include "runtime/weights_summary.h"
#include "text/chat/guessed_template.h"

namespace quern::server {
namespace {

namespace fs = std::filesystem;

Names capabilities_of(const gguf::File& file, const std::string& family) {
  const gguf::Metadata& metadata = file.metadata();
  const bool is_encoder = family.ends_with("bert") || family.ends_with("embedding");
  if (is_encoder || metadata.integer(family + ".pooling_type").value_or(0) > 0) return {"embedding"};
  // Any model takes tools, with a prompt of Quern's if its template has none.
  Names found = {"completion", "tools"};
  const std::string_view source = metadata.text("tokenizer.chat_template").value_or(guess_template(metadata).source);
  if (source.find("think") != std::string_view::npos || source.find("reasoning") != std::string_view::npos)
    found.emplace_back("thinking");
  const Names* tokens = metadata.texts("tokenizer.ggml.tokens");
  if (metadata.find("tokenizer.ggml.fim_pre_token_id") != nullptr || (tokens && contains(*tokens, "<|fim_prefix|>")))
    found.emplace_back("insert");
  return found;
}

}  // namespace

ModelFacts FactsCache::of(const fs::path& path) {
  std::error_code absent;
  const fs::file_time_type time = fs::last_write_time(path, absent);
  const uintmax_t bytes = fs::file_size(path, absent);
  if (absent) return {};
  hub::Digest digest(hub::Digest::Kind::kSha256);
  digest.add(fmt::format("{} {} {}", path.string(), bytes, static_cast<int64_t>(time.time_since_epoch().count())));
  const auto modified = std::chrono::time_point_cast<std::chrono::seconds>(std::chrono::file_clock::to_sys(time));
  ModelFacts facts = {static_cast<int64_t>(bytes), modified.time_since_epoch().count(), digest.finish()};

  const std::lock_guard lock(mutex_);
  ModelFacts& known = known_[path];
  if (known.digest == facts.digest) return known;
  try {
    const gguf::File file(path);
    const WeightsSummary weights(file);
    facts.bytes = std::max(facts.bytes, weights.bytes);  // a split model has more than its first part
    facts.family = file.metadata().text("general.architecture").value_or("");
    facts.parameters = weights.parameters;
    facts.type = weights.label;
    facts.capabilities = capabilities_of(file, facts.family);
  } catch (const Error&) {
    facts.capabilities.clear();  // a request for the model is told what is wrong
  }
  return known = facts;
}

}  // namespace quern::server
