// Asks each question from a thread of its own. The model answers them in one batch.
//
//     many_questions MODEL QUESTION...
#include <future>
#include <iostream>
#include <quern.hpp>

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: many_questions MODEL QUESTION...");
  quern::Model model(argv[1]);
  quern::ReplyOptions options;
  options.max_tokens = 200;

  std::vector<std::future<quern::Reply>> replies;
  for (const std::string& question : std::vector<std::string>(argv + 2, argv + argc)) {
    replies.push_back(
        std::async(std::launch::async, [&, question] { return model.chat({{"user", question}}, options); }));
  }
  for (auto& reply : replies) std::cout << reply.get().text << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
