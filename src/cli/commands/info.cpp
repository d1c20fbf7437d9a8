#include "base/error.h"
#include "base/progress.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/shared_flags.h"
#include "runtime/weights_summary.h"

namespace quern::cli {
namespace {

void print_contents(const gguf::File& file) {
  std::string text = "Metadata\n";
  for (const auto& [key, value] : file.metadata().entries()) {
    text += fmt::format("  {:44} {}\n", key, gguf::describe(value));
  }
  text += "\nTensors\n";
  for (const Tensor& tensor : file.tensors()) {
    text += fmt::format("  {:44} {:8} {:22} {:>10}\n", tensor.name, type_info(tensor.type).name,
                        to_string(tensor.shape), size_text(tensor.bytes()));
  }
  print(text);
}

void print_row(std::string_view name, std::string_view value) { print(fmt::format("  {:20} {}\n", name, value)); }

void print_weights(const gguf::File& file) {
  const WeightsSummary weights(file);
  print_row("parameters", fmt::format("{} in {} tensors", count_text(weights.parameters), file.tensors().size()));
  std::string types;
  for (const auto& [type, bytes] : weights.bytes_by_type) {
    types += fmt::format("{}{} {}", types.empty() ? "" : ", ", type_info(type).name, size_text(bytes));
  }
  print_row("types", fmt::format("{} ({})", weights.label, types));
}

void print_needs(const gguf::File& file, const ModelOptions& options) {
  const Program program = build_model_program(options, file);
  const std::unique_ptr<Backend> backend = place(program, options.device, options.cpu, options.engine).backend;
  print_row("family", program.family);
  print_row("vocabulary", std::to_string(program.vocabulary()));
  print_row("trained context", std::to_string(program.trained_context));
  print_row("kernels", backend->description());

  const Capacity capacity = plan_capacity(program, *backend, options.engine);
  const MemoryNeed need = backend->memory_need(program, capacity);
  const int64_t cache = state_bytes(need, capacity);
  print("\nMemory\n");
  print_row("weights", size_text(need.weights));
  print_row("buffers", size_text(need.buffers));
  print_row("cache", fmt::format("{} for each token in use; {} for all {}", size_text(need.page / kPageTokens),
                                 size_text(cache), capacity.context));
  print_row("needed", fmt::format("{} at first, {} with a full context", size_text(need.weights + need.buffers),
                                  size_text(need.weights + need.buffers + cache)));
  print_row("available", size_text(backend->free_memory()));
}

}  // namespace

void info(Arguments arguments) {
  LoadFlags load;
  Flags flags(
      "quern info (MODEL | -m FILE | -hf OWNER/REPO) [flags]",
      "Shows a model's keys and tensors, the memory it needs with these flags, and the kernels that would run.");
  add_load_flags(flags, load);
  flags.parse(arguments);

  const std::filesystem::path path = load.model.source.resolve();
  const gguf::File file(path, load.model.source.keys);
  // The contents come first, since they help most with a file that cannot be run.
  print_contents(file);
  print("\nModel\n");
  print_row("file", path.string());
  if (file.tensors().empty()) return print_row("weights", "none; the file holds only keys, such as a vocabulary");
  print_weights(file);
  print_needs(file, load.options());
}

}  // namespace quern::cli
