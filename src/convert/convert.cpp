#include "convert/convert.h"

#include "base/error.h"
#include "base/os/machine.h"
#include "base/os/mapped_file.h"
#include "base/os/overwrite.h"
#include "convert/checkpoint_files.h"
#include "convert/families.h"
#include "convert/projector.h"
#include "convert/sentence_modules.h"
#include "convert/tokenizer.h"
#include "convert/unused.h"
#include "convert/usage.h"
#include "quantize/quantizer.h"

namespace quern::convert {
namespace {

Json read_config(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder / "config.json")) {
    fail("{} has no config.json, so it is not a Transformers checkpoint", folder.string());
  }
  const MappedFile file(folder / "config.json");
  std::string text(file.bytes().begin(), file.bytes().end());
  // Python writes this word for a limit that is not set, although it is not JSON.
  constexpr std::string_view kInfinity = " Infinity";
  for (size_t at = 0; (at = text.find(kInfinity, at)) != std::string::npos;)
    text.replace(at, kInfinity.size(), " 3.4e+038");
  return Json::parse(text, (folder / "config.json").string());
}

// A multimodal model nests the settings of its language model.
Json text_config(const Json& config) { return config["text_config"] ? config["text_config"].over(config) : config; }

const Family& family_of(const Json& config) {
  const Json quantization = text_config(config)["quantization_config"].otherwise(config["quantization"]);
  // GGUF has the same 4-bit floats, so experts in that format carry over as they are.
  if (quantization && quantization["format"].text_or("") != "mxfp4-pack-quantized" &&
      quantization["quant_method"].text_or("") != "mxfp4") {
    fail("the checkpoint is already quantized ({}); use the original model or a GGUF of it",
         quantization["quant_method"].text_or("by an unnamed method"));
  }
  // These wrappers for pictures hold a language model of any of several families.
  const bool is_wrapper = contains({"idefics3", "lfm2_vl", "mistral3", "smolvlm"}, config["model_type"].text());
  const std::string model_type = (is_wrapper ? text_config(config) : config)["model_type"].text();
  Names known;
  for (const Family& family : kFamilies) {
    if (family.model_type == model_type) return family;
    known.emplace_back(family.model_type);
  }
  fail("cannot convert a model of type \"{}\"; the supported types are {}", model_type, joined(known));
}

// Also fails if `output` would overwrite a file of the checkpoint.
void open_weights(const std::filesystem::path& folder, const std::filesystem::path& output, Safetensors& weights) {
  const Names files = files_in(folder);
  const Names shards = weight_files(files, folder);
  if (shards.empty()) fail("{} has no .safetensors file", folder.string());
  for (const Names& inputs : {description_files(files), embedder_files(files), processor_files(files), shards}) {
    for (const std::string& input : inputs) check_distinct(output, folder / input);
  }
  for (const std::string& shard : shards) weights.add_file(folder / shard);
}

void write(Plan& plan, const std::filesystem::path& output, const quantize::Mix& mix, std::string_view what) {
  const quantize::Quantizer quantizer(plan.metadata(), plan.tensors(),
                                      {.mix = mix, .quantized = quantize::QuantizeOptions::Quantized::kKeep});
  quantizer.write(output, fmt::format("Converting {} to {}", what, mix.name), default_threads());
}

}  // namespace

quantize::Mix conversion_type(std::string_view name) {
  Names known = quantize::mix_names();
  std::erase(known, "Q2_K_S");  // needs an importance matrix
  const quantize::Mix* mix = quantize::find_mix(name);
  if (mix == nullptr || !contains(known, mix->name)) {
    fail("safetensors cannot be converted to {}; the choices are {}", name, joined(known));
  }
  return *mix;
}

void check_convertible(const std::filesystem::path& folder) {
  family_of(read_config(folder));
  const SentenceModules modules(folder);
}

void convert_checkpoint(const std::filesystem::path& folder, const std::filesystem::path& output,
                        const quantize::Mix& mix, std::string_view name) {
  const Json config = read_config(folder);
  const Family& family = family_of(config);
  Safetensors weights;
  open_weights(folder, output, weights);
  const SentenceModules modules(folder);
  modules.add_weights(weights);

  Plan plan(weights, std::string(family.architecture), mix.type);
  family.plan(text_config(config), plan);
  import_sampling(folder, plan.metadata());
  plan.metadata().set("general.name", std::string(name));
  import_tokenizer(folder, config.over(config["text_config"]), plan.vocabulary(), plan.metadata());
  modules.add_to(plan);
  // Nothing but its name tells this one from a model that chats.
  if (family.architecture == "qwen3" && lower_case(name).find("reranker") != std::string::npos)
    add_qwen3_reranker_head(plan);
  refuse_unused(config["text_config"].otherwise(config), plan);
  write(plan, output, mix, name);
}

bool has_projector(const std::filesystem::path& folder) { return has_vision_tower(read_config(folder)); }

quantize::Mix projector_type(const quantize::Mix& mix) {
  return quantize::is_quantized(mix.type) ? conversion_type(kDefaultConversion) : mix;
}

void convert_projector(const std::filesystem::path& folder, const std::filesystem::path& output,
                       const quantize::Mix& mix, std::string_view name) {
  const Json config = read_config(folder);
  const Json processor = Json::read_optional(folder / kProcessorFile)["image_processor"].otherwise(
      Json::read_optional(folder / kPreprocessorFile));
  if (has_vision_tower(config) && !processor)
    fail("{} has no {}, which says how pictures are prepared", folder.string(), kPreprocessorFile);
  Safetensors weights;
  open_weights(folder, output, weights);
  Plan plan(weights, "clip", mix.type);
  plan_projector(config, processor, plan);
  plan.metadata().set("general.name", std::string(name));
  refuse_unused_tensors(plan);
  write(plan, output, mix, fmt::format("the projector of {}", name));
}

}  // namespace quern::convert
