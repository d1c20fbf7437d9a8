// The routes that need no pass over the weights: what the model is, and how it spells text.
#include "base/version.h"
#include "server/routes/reading.h"
#include "server/routes/sampling_fields.h"
#include "text/utf8.h"

namespace quern::server {
namespace {

constexpr size_t kMaxTokenListBytes = 32 << 20;

Json model_json(const ServerContext& server) {
  const Program& program = server.model.program;
  std::vector<std::string> aliases = server.options.aliases;
  aliases.insert(aliases.begin(), server.options.name);
  return {{"id", server.options.name},
          {"aliases", aliases},
          {"tags", server.options.tags},
          {"object", "model"},
          {"created", server.started},
          {"owned_by", "quern"},
          {"meta",
           {{"n_vocab", program.vocabulary()},
            {"n_ctx", server.context},
            {"n_ctx_train", program.trained_context},
            {"n_embd", program.embedding.width},
            {"n_params", server.model.parameters},
            {"size", server.model.bytes}}}};
}

Json task_json(const SequenceStatus& sequence) {
  const Json next = {{"has_next_token", true},
                     {"n_remain", sequence.max_tokens < 0 ? -1 : sequence.max_tokens - sequence.generated_tokens},
                     {"n_decoded", sequence.generated_tokens}};
  return {{"id_task", sequence.id},
          {"n_prompt_tokens", sequence.prompt_tokens},
          {"n_prompt_tokens_processed", sequence.computed_tokens},
          {"n_prompt_tokens_cache", sequence.cached_tokens},
          {"next_token", Json::array({next})}};
}

}  // namespace

std::string describe_model(const ServerContext& server) { return to_text(model_json(server)); }

std::string describe_models(const ServerContext& server) {
  // Clients that take llama-server for Ollama read `models`.
  Json listed = {{"name", server.options.name},
                 {"model", server.options.name},
                 {"type", "model"},
                 {"capabilities", Json::array({server.model.program.is_encoder() ? "embedding" : "completion"})},
                 {"details", {{"format", "gguf"}, {"family", server.model.program.family}}}};
  if (server.model.vision != nullptr) listed["capabilities"].push_back("multimodal");
  return to_text({{"object", "list"}, {"data", Json::array({model_json(server)})}, {"models", Json::array({listed})}});
}

// A sequence has no fixed place here, so the busy ones are listed first.
std::string describe_slots(const ServerContext& server, std::span<const SequenceStatus> running, const Owner& reader) {
  Json slots = Json::array();
  for (int id = 0; id < server.sequences; ++id) {
    const bool busy = id < std::ssize(running);
    slots.push_back({{"id", id}, {"n_ctx", server.context}, {"is_processing", busy}});
    if (busy && running[id].owner == reader) slots.back().update(task_json(running[id]));
  }
  return to_text(slots);
}

std::string describe_properties(const ServerContext& server) {
  const Tokenizer& tokenizer = server.model.tokenizer;
  const auto text_of = [&](std::optional<Token> token) { return token ? tokenizer.piece(*token, true) : ""; };
  Json settings = settings_json(server.options.sampling, server.options.max_tokens);
  if (server.options.random_seed) settings["seed"] = ~uint32_t{0};
  const bool has_tools = server.prompts && server.prompts->supports_tools();
  return to_text({{"default_generation_settings", {{"params", std::move(settings)}, {"n_ctx", server.context}}},
                  {"total_slots", server.sequences},
                  {"model_alias", server.options.name},
                  {"model_path", server.model.path},
                  {"modalities", {{"vision", server.model.vision != nullptr}, {"audio", false}}},
                  {"media_marker", kMediaMarker},
                  {"endpoint_slots", server.options.slots},
                  {"endpoint_props", false},
                  {"endpoint_metrics", server.options.metrics},
                  {"webui", server.options.page},
                  {"chat_template", server.template_source},
                  {"chat_template_caps", {{"supports_tools", has_tools}, {"supports_tool_calls", has_tools}}},
                  {"bos_token", text_of(tokenizer.bos())},
                  {"eos_token", text_of(tokenizer.eos())},
                  {"build_info", std::string("quern-") + kQuernVersion},
                  {"is_sleeping", false}});
}

RouteResult set_adapter_scales(const ServerContext& server, const Field& body) {
  server.adapters.set_defaults(body);
  return {.body = R"({"success":true})"};
}

RouteResult tokenize(const ServerContext& server, const Field& body) {
  const std::vector<Token> tokens =
      read_tokens(server, body["content"], {body["add_special"].flag_or(false), body["parse_special"].flag_or(true)});
  const bool with_pieces = body["with_pieces"].flag_or(false);
  // Written token by token, since a tree of millions of them would take many times the room.
  std::string text = R"({"tokens":[)";
  for (const Token token : tokens) {
    if (text.back() != '[') text += ',';
    const std::string_view piece = server.model.tokenizer.piece(token, true);
    const bool whole = valid_utf8_length(piece) == piece.size();
    text += with_pieces
                ? to_text({{"id", token},
                           {"piece", whole ? Json(piece) : Json(std::vector<uint8_t>(piece.begin(), piece.end()))}})
                : std::to_string(token);
    if (text.size() > kMaxTokenListBytes) throw HttpError(413, "content has too many tokens to list", "content");
  }
  return {.body = std::move(text) + "]}"};
}

RouteResult detokenize(const ServerContext& server, const Field& body) {
  std::vector<Token> tokens;
  if (!body["tokens"]) body["tokens"].reject("is missing");
  for (const Field& item : body["tokens"].items()) tokens.push_back(read_token(server, item));
  return {.body = to_text({{"content", server.model.tokenizer.decode(tokens, true)}})};
}

}  // namespace quern::server
