// Usage: render_template < requests.json
//
// Reads an array of {"template": ..., "messages": ..., "tools": ..., "variables": ..., "add_generation_prompt": ...,
// "now": ...}, of which only the template is required. Prints an array of {"text": ..., "literal": [[begin, end], ...]}
// or {"error": ...}. BOS and EOS are <s> and </s>.
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/chat/chat_template.h"

namespace {

using Json = nlohmann::ordered_json;

Json answer(const Json& request) {
  const auto member = [&](const char* name) { return request.contains(name) ? &request[name] : nullptr; };
  quern::ChatOptions options{.add_generation_prompt = request.value("add_generation_prompt", true),
                             .tools = member("tools"),
                             .variables = member("variables")};
  if (request.contains("now")) options.now = request["now"].get<std::time_t>();
  try {
    const quern::ChatTemplate chat(request.at("template").get<std::string>(), "<s>", "</s>");
    const quern::MarkedText marked = chat.render(request.value("messages", Json::array()), options);
    Json literal = Json::array();
    for (const auto& range : marked.literal) literal.push_back({range.begin, range.end});
    return {{"text", marked.text}, {"literal", literal}};
  } catch (const quern::Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace

int main() {
  try {
    Json answers = Json::array();
    for (const Json& request : Json::parse(stdin)) answers.push_back(answer(request));
    std::cout << answers.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
