// An importance matrix, as llama-imatrix writes it: for each column of each matrix, how large its input was on some
// text. An error in a weight reaches the output multiplied by that input.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace quern::quantize {

struct Importance {
  std::filesystem::path path;
  // By tensor: a value for each column of one expert after another, in proportion to its input's mean square.
  // All are finite and none is negative.
  std::map<std::string, std::vector<float>> columns;
  std::string dataset;
  int64_t chunks = 0;
};

// Reads the GGUF format or the older .dat one, whatever the file's name.
Importance read_importance(const std::filesystem::path& path);

// `values` is not empty.
float median(std::span<const float> values);

}  // namespace quern::quantize
