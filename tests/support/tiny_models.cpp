#include "support/tiny_models.h"

#include <cstring>

#include "formats/encode.h"
#include "gguf/writer.h"
// The build makes this from the names of the files in recipes/, which are compiled together since that is far quicker.
#include "recipes.h"
#include "support/maker.h"

namespace quern::test {
namespace {

struct Entry {
  void (*make)(recipes::Maker& m);
  recipes::Recipe::Use use;
};

std::map<std::string, Entry>& entries() {
  static std::map<std::string, Entry> all;
  return all;
}

}  // namespace

recipes::Recipe::Recipe(const char* name, void (*make)(Maker& m), Use use) { entries()[name] = {make, use}; }

void TinyModel::write(const std::filesystem::path& path) const {
  std::vector<gguf::PlannedTensor> planned;
  for (const auto& entry : tensors) {
    const Weights& weights = entry.second;
    planned.push_back({entry.first, weights.type, weights.shape, [&weights](const gguf::ByteSink& sink) {
                         const TypeInfo& type = type_info(weights.type);
                         std::vector<uint8_t> bytes(type.bytes(std::ssize(weights.values)));
                         if (type.decode != nullptr) encode_weights(weights.type, weights.values, bytes.data());
                         for (size_t i = 0; type.name == "I32" && i < weights.values.size(); ++i) {
                           const auto number = static_cast<int32_t>(weights.values[i]);
                           std::memcpy(&bytes[i * sizeof number], &number, sizeof number);
                         }
                         sink(bytes);
                       }});
  }
  gguf::write(path, metadata, planned);
}

std::vector<std::string> all_tiny_model_names() {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries()) names.push_back(name);
  return names;
}

std::vector<std::string> tiny_model_names() {
  std::vector<std::string> names = all_tiny_model_names();
  std::erase_if(names, [](const std::string& name) { return entries().at(name).use != recipes::Recipe::kThorough; });
  return names;
}

TinyModel make_tiny_model(const std::string& name, WeightType matrix_type) {
  const auto found = entries().find(name);
  if (found == entries().end()) fail("there is no tiny model named {}", name);
  recipes::Maker maker(matrix_type);
  found->second.make(maker);
  return std::move(maker.model);
}

}  // namespace quern::test
