// Decodes every tensor of a GGUF file, and writes them as F32 tensors to another.
//
//   decode_tensors INPUT OUTPUT
#include <iostream>

#include "base/error.h"
#include "gguf/reader.h"
#include "gguf/writer.h"

int main(int argc, char** argv) {
  using namespace quern;
  try {
    if (argc != 3) fail("usage: decode_tensors INPUT OUTPUT");
    const gguf::File file(argv[1]);
    std::vector<gguf::PlannedTensor> decoded;
    for (const Tensor& tensor : file.tensors()) {
      decoded.push_back({tensor.name, WeightType::kF32, tensor.shape, [&tensor](const gguf::ByteSink& sink) {
                           std::vector<float> weights(tensor.weights());
                           decode_weights(tensor.type, tensor.data, weights);
                           sink({reinterpret_cast<const uint8_t*>(weights.data()), weights.size() * sizeof(float)});
                         }});
    }
    gguf::write(argv[2], file.metadata(), decoded);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
