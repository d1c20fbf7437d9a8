// The fields that several routes share.
#pragma once

#include "server/reply_writer.h"
#include "server/routes/routes.h"

namespace quern::server {

// Where a picture goes in a prompt's text.
inline constexpr std::string_view kMediaMarker = "<__media__>";

inline constexpr int kMaxChoices = 128;
inline constexpr int kMaxInputs = 2048;
inline constexpr int kMaxTopLogprobs = 100;

// Sampling, limits, stop strings, streaming and caching, under every API's spelling. The prompts are left to the route.
Completion read_generation(const ServerContext& server, const Field& body);

// `grammar`, `json_schema` or `response_format`.
std::optional<Grammar> read_grammar(const ServerContext& server, const Field& body);
// Unless it is `strict`, a keyword that cannot be enforced is only logged.
Grammar read_schema(const ServerContext& server, const Field& schema, const Field& strict = Field());

// Whether a text's tokens are for the model to read, and so must fit the context, or only to be listed or counted.
enum class TextUse { kPrompt, kTokensOnly };
// Refuses a huge text before it is tokenized, which takes some 60 bytes of memory for each byte of its longest word.
void check_text(const ServerContext& server, const std::string& path, std::string_view text, TextUse use);

// Refuses a prompt that is empty or longer than the context.
void check_fits(const ServerContext& server, const std::string& path, std::span<const Token> tokens);

Token read_token(const ServerContext& server, const Field& field);
// A text, an object that holds one, or an array of token ids and texts. With `add_special`, a text at the start
// gets the model's BOS.
std::vector<Token> read_tokens(const ServerContext& server, const Field& field, EncodeOptions options,
                               TextUse use = TextUse::kTokensOnly);
// One of those or an array of them, each of which must fit the context, or is cut to `limit` tokens. An object may
// have pictures.
std::vector<Prompt> read_prompts(const ServerContext& server, const Field& field, size_t max,
                                 std::optional<int> limit = {});

// A conversation in the form that PromptBuilder takes.
struct Chat {
  explicit Chat(const ServerContext& server, std::string source = "messages");

  Json messages = Json::array();
  Json tools = Json::array();
  PromptOptions options;
  PromptPictures pictures;
  std::string field;  // that the messages came from

  // Takes the `description` and `strict` of `tool`.
  void add_tool(const std::string& name, const Field& tool, const Field& parameters);
};

// OpenAI's: a mode, or an object with a function's `name`.
void read_tool_choice(const Field& choice, const Field& name, PromptOptions& options);
// OpenAI's level of reasoning, which also turns thinking on or off.
void read_effort(const Field& effort, PromptOptions& options);

// Adds the template's variables and the reasoning budget from the flags and from `body`, and renders.
RenderedChat build_prompt(const ServerContext& server, const Field& body, Chat& chat,
                          TextUse use = TextUse::kTokensOnly);
// Starts the reply to `chat`.
RouteResult answer_chat(const ServerContext& server, const Field& body, Chat& chat, Completion completion,
                        std::unique_ptr<ReplyWriter> writer);

}  // namespace quern::server
