#include "server/routes/infill_fields.h"

#include <algorithm>

#include "server/routes/reading.h"

namespace quern::server {
namespace {

constexpr size_t kMaxFiles = 4096;
constexpr const char* kNoInfill = "this model has no tokens for filling in the middle";

std::string_view read_text(const ServerContext& server, const Field& field, TextUse use) {
  check_text(server, field.path(), field.text(), use);
  return field.text();
}

}  // namespace

std::vector<Token> read_infill_prompt(const ServerContext& server, const Field& body) {
  if (!server.infill) throw HttpError(501, kNoInfill);
  const auto read = [&server](const Field& field) { return read_text(server, field, TextUse::kTokensOnly); };
  InfillInput input = {.prefix = read(body["input_prefix"]), .suffix = read(body["input_suffix"])};
  if (body["prompt"]) input.line = read_text(server, body["prompt"], TextUse::kPrompt);
  for (const Field& file : body["input_extra"].items(kMaxFiles))
    input.files.push_back({file["filename"] ? read(file["filename"]) : "tmp", read(file["text"])});

  // Editors fill the cache with the files ahead of time, so where those are cut must not depend on the request. An
  // eighth of the context is left for the reply.
  const int window = std::min(server.options.infill_window, server.context / 2);
  std::vector<Token> tokens = server.infill->in_project(input, {window, server.context - server.context / 8 - window});
  check_fits(server, "prompt", tokens);
  return tokens;
}

std::vector<Token> read_prompt_with_suffix(const ServerContext& server, const Field& body) {
  if (!server.infill) body["suffix"].reject(fmt::format("is not supported, since {}", kNoInfill));
  // Some clients put even one prompt in an array.
  const Field field = body["prompt"];
  const Field prompt = field.is_array() && field.json().size() == 1 ? field.items()[0] : field;
  if (!prompt.is_text()) prompt.reject("must be one text if there is a suffix");
  const std::string_view prefix = read_text(server, prompt, TextUse::kPrompt);
  std::vector<Token> tokens = server.infill->plain(prefix, read_text(server, body["suffix"], TextUse::kPrompt));
  check_fits(server, "prompt", tokens);
  return tokens;
}

}  // namespace quern::server
