// Makes an importance matrix, by running a model over a text.
#pragma once

#include "runtime/model_options.h"

namespace quern {

struct ImportanceRun {
  std::string text;
  std::string dataset;  // the text's name
  int max_chunks = -1;
  bool with_output = false;  // the output matrix gets an entry too
  bool parse_special = false;
  std::function<void(int done, int chunks)> on_progress = [](int, int) {};
};

// Cuts the text into chunks as long as the context, and writes llama-imatrix's GGUF format. It runs on the CPU.
void write_importance(ModelOptions options, const ImportanceRun& run, const std::filesystem::path& output);

}  // namespace quern
