// library_pictures MODEL PROJECTOR ROLE TEXT PICTURE... prints the first tokens of libquern's reply to one message.
// With an empty ROLE, TEXT is a plain prompt.
#include <fstream>
#include <iostream>
#include <iterator>

#include "quern.hpp"

int main(int argc, char** argv) try {
  if (argc < 6) throw std::runtime_error("see the first line of the source for the arguments");
  std::vector<std::string> files;
  for (int i = 5; i < argc; ++i) {
    std::ifstream file(argv[i], std::ios::binary);
    files.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  std::vector<quern_picture> pictures;
  pictures.reserve(files.size());
  for (const std::string& bytes : files) pictures.push_back({bytes.data(), bytes.size()});

  quern::LoadOptions load;
  load.context = 1024;
  load.projector = argv[2];
  quern::Model model(argv[1], load);
  quern::ReplyOptions options;
  options.max_tokens = 6;
  options.pictures = pictures.data();
  options.picture_count = pictures.size();
  const quern::Message message = {argv[3], argv[4]};
  const quern::Reply reply =
      message.role.empty() ? model.complete(message.content, options) : model.chat({message}, options);
  std::cout << reply.prompt_tokens << ' ' << reply.text;
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
