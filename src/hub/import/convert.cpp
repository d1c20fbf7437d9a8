#include "hub/import/convert.h"

#include "base/error.h"
#include "base/progress.h"
#include "formats/encode.h"
#include "hub/import/checkpoint_files.h"
#include "hub/import/families.h"
#include "hub/import/tokenizer.h"

namespace quern::hub {
namespace {

Json read_config(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder / "config.json")) {
    fail("{} has no config.json, so it is not a Transformers checkpoint", folder.string());
  }
  return Json::read(folder / "config.json");
}

// A model that also sees or hears keeps the settings of its language model one level down.
Json text_config(const Json& config) { return config["text_config"] ? config["text_config"].over(config) : config; }

const Family& family_of(const Json& config) {
  const Json quantization = text_config(config)["quantization_config"].otherwise(config["quantization"]);
  // GGUF has the same 4-bit floats, so experts in that format carry over as they are.
  if (quantization && quantization["format"].text_or("") != "mxfp4-pack-quantized") {
    fail("the checkpoint is already quantized ({}); use the original model or a GGUF of it",
         quantization["quant_method"].text_or("by an unnamed method"));
  }
  const std::string model_type = config["model_type"].text();
  Names known;
  for (const Family& family : kFamilies) {
    if (family.model_type == model_type) return family;
    known.emplace_back(family.model_type);
  }
  fail("cannot convert a model of type \"{}\"; the supported types are {}", model_type, joined(known));
}

// general.file_type has a numbering of its own.
uint32_t file_type(WeightType type) {
  switch (type) {
    case WeightType::kQ8_0: return 7;
    case WeightType::kBF16: return 32;
    default: return static_cast<uint32_t>(type);
  }
}

void write_with_progress(const std::filesystem::path& output, Plan& plan, const std::string& label) {
  std::vector<gguf::PlannedTensor> tensors = plan.tensors();
  int64_t total = 0;
  for (const auto& tensor : tensors) total += Tensor{.type = tensor.type, .shape = tensor.shape}.bytes();
  Progress progress(label, total);
  int64_t done = 0;
  for (gguf::PlannedTensor& tensor : tensors) {
    tensor.produce = [&, produce = std::move(tensor.produce)](const gguf::ByteSink& sink) {
      produce([&](std::span<const uint8_t> bytes) {
        sink(bytes);
        progress.update(done += std::ssize(bytes));
      });
    };
  }
  gguf::write(output, plan.metadata(), tensors);
}

}  // namespace

WeightType conversion_type(std::string_view name) {
  Names known;
  for (const WeightType type : kEncodableTypes) {
    if (type_info(type).name == upper_case(name)) return type;
    known.emplace_back(type_info(type).name);
  }
  fail("safetensors cannot be converted to {}; the choices are {}", name, joined(known));
}

void check_convertible(const std::filesystem::path& folder) { family_of(read_config(folder)); }

void convert_checkpoint(const std::filesystem::path& folder, const std::filesystem::path& output, WeightType type,
                        std::string_view name) {
  const Names files = files_in(folder);
  const Json config = read_config(folder);
  const Family& family = family_of(config);
  const Names shards = weight_files(files, folder);
  if (shards.empty()) fail("{} has no .safetensors file", folder.string());
  Safetensors weights;
  for (const std::string& shard : shards) weights.add_file(folder / shard);

  Plan plan(weights, std::string(family.architecture), type);
  family.plan(text_config(config), plan);
  if (!plan.unused().empty()) {
    fmt::print(stderr, "warning: leaving out {} tensor(s) that config.json does not call for, such as {}\n",
               plan.unused().size(), *plan.unused().begin());
  }
  plan.metadata().set("general.name", std::string(name));
  plan.metadata().set("general.file_type", file_type(type));
  plan.metadata().set("general.quantization_version", uint32_t{2});
  import_tokenizer(folder, config.over(config["text_config"]), plan.vocabulary(), plan.metadata());
  write_with_progress(output, plan, fmt::format("Converting {} to {}", name, type_info(type).name));
}

}  // namespace quern::hub
