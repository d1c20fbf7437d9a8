// llama-server's reranking: Jina's and Cohere's form with `documents`, and Text Embeddings Inference's with `texts`.
#include <numeric>

#include "server/routes/pooled.h"

namespace quern::server {
namespace {

struct Listing {
  size_t top_n;
  const char* score_name;
  bool in_object;                  // a document's text goes in an object of its own
  std::vector<std::string> texts;  // if they are to be returned
};

Json best_first(const PooledRows& scores, const Listing& listing) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return std::pair(-scores[index][0], index); });
  order.resize(std::min(order.size(), listing.top_n));
  Json results = Json::array();
  for (const size_t index : order) {
    Json& result = results.emplace_back(Json{{"index", index}, {listing.score_name, scores[index][0]}});
    if (!listing.texts.empty()) (listing.in_object ? result["document"] : result)["text"] = listing.texts[index];
  }
  return results;
}

}  // namespace

RouteResult rerank(const ServerContext& server, const Field& body) {
  if (!server.model.program.pooler.reranks())
    throw HttpError(501, fmt::format("{} is not a reranker; serve one to use this route", server.options.name));
  const std::optional<int> limit = read_truncation(server, body);
  const auto checked = [&](const Field& field) -> const std::string& {
    check_text(server, field.path(), field.text(), limit ? TextUse::kTokensOnly : TextUse::kPrompt);
    return field.text();
  };
  const RerankQuery query(server.model.metadata, server.model.tokenizer, checked(body["query"]), limit);
  const Field documents = body.either({"documents", "texts"});
  if (documents.items(kMaxInputs).empty()) documents.reject("must be an array of at least one text");
  const bool has_documents = static_cast<bool>(body["documents"]);
  const bool returns_texts = body.either({"return_documents", "return_text"}).flag_or(false);
  Listing listing = {static_cast<size_t>(body["top_n"] ? body["top_n"].integer(0) : kMaxInputs),
                     has_documents ? "relevance_score" : "score", has_documents};

  PoolingRequest request = score_request(server.model.program);
  for (const Field& document : documents.items()) {
    const std::string& text = checked(document.is_object() ? document["text"] : document);
    check_fits(server, document.path(), request.inputs.emplace_back(query.with(text)).tokens);
    if (returns_texts) listing.texts.push_back(text);
  }
  auto respond = [&server, usage = usage_of(request), listing = std::move(listing)](const PooledRows& scores) {
    const Json results = best_first(scores, listing);
    if (!listing.in_object) return to_text(results);
    return to_text({{"model", server.options.name}, {"object", "list"}, {"usage", usage}, {"results", results}});
  };
  return answer_pooled(std::move(request), 1, std::move(respond));
}

}  // namespace quern::server
