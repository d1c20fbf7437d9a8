// Writes every tiny model, with F32 weights, as FOLDER/NAME.gguf.
//
//   write_tiny_models FOLDER
#include <exception>
#include <iostream>

#include "base/error.h"
#include "support/tiny_models.h"

int main(int argc, char** argv) {
  try {
    if (argc != 2) quern::fail("usage: write_tiny_models FOLDER");
    for (const std::string& name : quern::test::all_tiny_model_names()) {
      quern::test::make_tiny_model(name, quern::WeightType::kF32)
          .write(std::filesystem::path(argv[1]) / (name + ".gguf"));
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
