// library_chat MODEL MESSAGES TOOLS TOOL_CHOICE SCHEMA SEED prints libquern's reply to a chat as JSON.
#include <iostream>
#include <nlohmann/json.hpp>

#include "quern.hpp"

int main(int argc, char** argv) try {
  if (argc != 7) throw std::runtime_error("see the first line of the source for the arguments");
  quern::LoadOptions load;
  load.context = 4096;
  quern::Model model(argv[1], load);
  quern::ReplyOptions options;
  options.max_tokens = 200;
  options.temperature = 1;
  options.tools = argv[3];
  options.tool_choice = argv[4];
  options.json_schema = argv[5];
  options.seed = std::stoull(argv[6]);
  options.template_variables = R"({"enable_thinking": false})";
  const quern::Reply reply = model.chat_json(argv[2], options);
  auto calls = nlohmann::json::array();
  for (const auto& [id, name, arguments] : reply.tool_calls)
    calls.push_back({{"name", name}, {"arguments", nlohmann::json::parse(arguments)}});
  std::cout << nlohmann::json::array({reply.text, calls, reply.prompt_tokens, reply.reply_tokens}) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
