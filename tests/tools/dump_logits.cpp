// Reads token ids from stdin and writes the logits at every position to a file, as rows of float32.
//
//   dump_logits MODEL OUTPUT [THREADS [STEP_TOKENS [ISA [SEQUENCES [mtp]]]]]
//
// Each line of ids is a request of its own, which takes nothing from the ones before it. With more SEQUENCES than
// one, requests share steps and their rows are mixed. With `mtp`, the logits are those of the MTP head, which at each
// position predicts the next token from this one and from the embedding before it.
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>

#include "backends/cpu/cpu_backend.h"
#include "base/error.h"
#include "engine/engine.h"
#include "models/families.h"

namespace quern {
namespace {

void dump(const std::vector<std::string>& words) {
  if (words.size() < 2) fail("usage: dump_logits MODEL OUTPUT [THREADS [STEP_TOKENS [ISA [SEQUENCES [mtp]]]]]");
  const auto word = [&words](size_t index, const char* usual) { return index < words.size() ? words[index] : usual; };

  std::vector<std::vector<Token>> prompts;
  int context = 1;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream ids(line);
    prompts.emplace_back(std::istream_iterator<Token>(ids), std::istream_iterator<Token>());
    context = std::max<int>(context, std::ssize(prompts.back()));
  }

  const gguf::File file(words[0]);
  KeyOverrides overrides;
  overrides.set(std::string(kContextInUse), context);
  const bool mtp = word(6, "") == "mtp";
  Program program = build_program(file, overrides, mtp);
  if (mtp && !program.mtp_head) fail("{} has no MTP head", words[0]);
  program.mtp_head.reset();  // which leaves its ops as ordinary ones
  const auto backend = make_cpu_backend({.thread_config = {std::stoi(word(2, "0"))}, .isa = word(4, "")});
  const int step_tokens = std::stoi(word(3, "512"));
  Engine engine(program, *backend,
                {.context = context,
                 .sequences = std::stoi(word(5, "1")),
                 .step_tokens = step_tokens,
                 .step_outputs = step_tokens});

  std::ofstream output(words[1], std::ios::binary);
  for (const std::vector<Token>& prompt : prompts) {
    Request request{.prompt = prompt, .max_tokens = 0, .reuse_limit = 0, .prompt_outputs = context};
    request.on_logits = [&output](int /*position*/, std::span<const float> logits) {
      output.write(reinterpret_cast<const char*>(logits.data()), logits.size_bytes());
    };
    engine.submit(std::move(request));
  }
  engine.run();
  if (!output.flush()) fail("cannot write {}", words[1]);
}

}  // namespace
}  // namespace quern

int main(int argc, char** argv) {
  try {
    quern::dump({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
