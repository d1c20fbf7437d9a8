#include <sstream>

#include "base/error.h"
#include "base/os/machine.h"
#include "base/os/overwrite.h"
#include "base/progress.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/shared_flags.h"
#include "cli/flags/values.h"
#include "hub/choose.h"
#include "hub/resolve.h"
#include "quantize/quantizer.h"
#include "text/text_file.h"

namespace quern::cli {
namespace {

namespace fs = std::filesystem;
using quantize::QuantizeOptions;
using quantize::Quantizer;

constexpr std::string_view kUsage = "quern quantize [flags] IN.gguf [OUT.gguf] TYPE [THREADS]";

struct Job {
  fs::path input;
  fs::path output;
  std::string type_name;
  int threads = 0;
  bool dry_run = false;
  QuantizeOptions options;
  std::string imatrix;
  Names included;
  Names excluded;
  gguf::Metadata new_keys;
};

WeightType to_weight_type(std::string_view text) {
  for (const TypeInfo& info : all_types()) {
    if (info.name == upper_case(text)) return info.type;
  }
  fail("'{}' is not the type of a tensor, such as q8_0 or q4_k", text);
}

QuantizeOptions::Override to_override(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0) fail("'{}' is not of the form PATTERN=TYPE", text);
  return {quantize::NamePattern(text.substr(0, equals)), to_weight_type(text.substr(equals + 1))};
}

void read_overrides(const std::string& path, QuantizeOptions& options) {
  std::istringstream file(read_text_file(path));
  for (std::string word; file >> word;) options.overrides.push_back(to_override(word));
}

void set_key(const std::string& text, gguf::Metadata& keys) {
  const size_t equals = text.find('=');
  const size_t colon = text.find(':', equals);
  if (equals == 0 || colon == std::string::npos) fail("'{}' is not of the form KEY=TYPE:VALUE", text);
  const std::string key = text.substr(0, equals);
  if (key == "general.alignment" || key.starts_with("split.")) fail("{} describes the file, not the model", key);
  const std::string kind = one_of(text.substr(equals + 1, colon - equals - 1), {"int", "float", "bool", "str"});
  const std::string value = text.substr(colon + 1);
  if (kind == "int") keys.set(key, static_cast<uint32_t>(to_integer(value, 0, UINT32_MAX)));
  if (kind == "float") keys.set(key, to_real(value));
  if (kind == "bool") keys.set(key, one_of(value, {"true", "false"}) == "true");
  if (kind == "str") keys.set(key, value);
}

// As with llama-quantize, the output is left out if the second word is a type.
void read_operands(const Names& words, Job& job) {
  const auto is_type = [](const std::string& word) { return quantize::find_mix(word) || upper_case(word) == "COPY"; };
  if (words.size() < 2) fail("name a model and a type; usage: {}", kUsage);
  const size_t at = is_type(words[1]) || words.size() == 2 ? 1 : 2;
  if (!is_type(words[at]))
    fail("'{}' is not a type; the choices are {} and COPY", words[at], joined(quantize::mix_names()));
  if (words.size() > at + 2) fail("unexpected argument '{}'; usage: {}", words[at + 2], kUsage);
  if (const quantize::Mix* mix = quantize::find_mix(words[at])) job.options.mix = *mix;
  job.type_name = job.options.mix ? job.options.mix->name : "COPY";
  job.input = words[0];
  const fs::path beside = fs::exists(job.input) ? job.input.parent_path() : "";
  job.output = at == 2 ? fs::path(words[1]) : beside / fmt::format("ggml-model-{}.gguf", job.type_name);
  if (words.size() == at + 1) return;
  try {
    job.threads = to_integer(words[at + 1], 0, kMaxThreads);
  } catch (const Error& error) {
    fail("the number of threads: {}; usage: {}", error.what(), kUsage);
  }
}

Job read_job(Arguments arguments) {
  Job job;
  QuantizeOptions& options = job.options;
  Names operands;
  std::string isa;
  Flags flags(std::string(kUsage),
              "Writes a GGUF model with smaller weights, and prints the new file's path. TYPE is one of\n"
              "  Q2_K Q2_K_S Q3_K_S Q3_K_M Q3_K_L IQ4_XS IQ4_NL Q4_0 Q4_1 Q4_K_S Q4_K_M\n"
              "  Q5_0 Q5_1 Q5_K_S Q5_K_M Q6_K Q8_0 F16 BF16 F32 COPY");
  flags.operands(operands);
  flags.add("--imatrix FILE", "an importance matrix from llama-imatrix, in either format", job.imatrix);
  flags.add("--include-weights TEXT", "use it only for tensors with this in their name",
            [&](const std::string& text) { job.included.push_back(text); });
  flags.add("--exclude-weights TEXT", "use it for all tensors but those",
            [&](const std::string& text) { job.excluded.push_back(text); });
  flags.set("--pure", "one type for every matrix", options.pure);
  flags.add("--output-tensor-type TYPE", "the type of the output matrix",
            [&](const std::string& text) { options.output_type = to_weight_type(text); });
  flags.add("--token-embedding-type TYPE", "the type of the token embeddings",
            [&](const std::string& text) { options.embedding_type = to_weight_type(text); });
  flags.add("--tensor-type PATTERN=TYPE", "the type of the matrices that a regular expression finds",
            [&](const std::string& text) { options.overrides.push_back(to_override(text)); });
  flags.add("--tensor-type-file FILE", "many of those, between spaces or on separate lines",
            [&](const std::string& path) { read_overrides(path, options); });
  flags.set("--leave-output-tensor", "copy output.weight as it is", options.keep_output);
  flags.set("--allow-requantize", "accept weights that are already quantized", options.quantized,
            QuantizeOptions::Quantized::kRequantize);
  flags.add("--override-kv KEY=TYPE:VALUE", "set a key; TYPE is int, float, bool or str",
            [&](const std::string& text) { set_key(text, job.new_keys); });
  flags.set("--dry-run", "list each tensor's type and size, and write nothing", job.dry_run);
  flags.add("-t, --threads N", "the same as THREADS (default: physical cores)",
            [&](const std::string& text) { job.threads = to_integer(text, -1, kMaxThreads); });
  add_general_flags(flags, isa);
  flags.parse(arguments);
  read_operands(operands, job);
  return job;
}

void load_importance(Job& job) {
  const bool including = !job.included.empty();
  const Names& parts = including ? job.included : job.excluded;
  if (including && !job.excluded.empty()) fail("--include-weights and --exclude-weights cannot be used together");
  if (job.imatrix.empty()) {
    if (!parts.empty()) fail("--include-weights and --exclude-weights need --imatrix");
    if (job.type_name == "Q2_K_S" && !job.dry_run) fail("Q2_K_S is too coarse to use without --imatrix");
    return;
  }
  job.options.importance = quantize::read_importance(job.imatrix);
  auto& columns = job.options.importance->columns;
  std::erase_if(columns, [&](const auto& entry) {
    const auto in_name = [&](const std::string& part) { return entry.first.find(part) != std::string::npos; };
    return std::ranges::any_of(parts, in_name) != including;
  });
  if (columns.empty()) fail("--{}-weights leaves nothing of {}", including ? "include" : "exclude", job.imatrix);
}

std::string listing(const Quantizer& quantizer) {
  std::string text;
  for (const Quantizer::Item& item : quantizer.items()) {
    text += fmt::format("{:40} {:22} {:>6} -> {:6} {:>10}\n", item.source.name, to_string(item.source.shape),
                        type_info(item.source.type).name, type_info(item.type).name, size_text(item.bytes()));
  }
  return text;
}

void note_sizes(const Quantizer& quantizer, bool has_importance) {
  int64_t weights = 0;
  int64_t before = 0;
  int64_t after = 0;
  int fallbacks = 0;
  int unguided = 0;
  for (const Quantizer::Item& item : quantizer.items()) {
    weights += Tensor{.shape = item.source.shape}.weights();
    before += item.source_bytes();
    after += item.bytes();
    fallbacks += item.type != item.wanted;
    // llama-imatrix leaves out the two ends of a model unless it is told otherwise.
    unguided += item.type != item.source.type && !item.importance.measured && item.source.name.starts_with("blk.");
  }
  if (fallbacks > 0)
    note(fmt::format("{} tensor(s) get another type, since their rows are not whole blocks", fallbacks));
  if (has_importance && unguided > 0) note(fmt::format("the importance matrix has nothing for {} tensor(s)", unguided));
  note(fmt::format("{} of weights become {}, {:.2f} bits each", size_text(before), size_text(after),
                   8.0 * after / weights));
}

}  // namespace

void quantize(Arguments arguments) {
  Job job = read_job(arguments);
  if (fs::is_directory(job.input)) {
    fail("{} is a folder; for a safetensors checkpoint, use `quern convert --outtype TYPE`", job.input.string());
  }
  job.input = hub::resolve_path(job.input);
  const gguf::File file(job.input);
  if (file.tensors().empty()) fail("{} has no tensors", job.input.string());
  if (!file.metadata().text("general.architecture")) {
    fail("{} is not a model: it has no general.architecture", job.input.string());
  }
  if (!job.dry_run) {
    for (const std::string& part : hub::parts_of(job.input.string())) check_distinct(job.output, part);
    check_distinct(job.output, job.imatrix);
  }
  load_importance(job);

  Quantizer quantizer(file.metadata(), quantize::streamed_tensors(file), std::move(job.options));
  for (const auto& [key, value] : job.new_keys.entries()) quantizer.metadata().set(key, value);
  if (job.dry_run) print(listing(quantizer));
  note_sizes(quantizer, !job.imatrix.empty());
  if (job.dry_run) return;
  quantizer.write(job.output, fmt::format("Quantizing {} to {}", job.input.filename().string(), job.type_name),
                  job.threads > 0 ? job.threads : default_threads());
  print(job.output.string() + "\n");
}

}  // namespace quern::cli
