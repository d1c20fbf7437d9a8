#include "program/adapter.h"

#include <cmath>

#include "base/error.h"

namespace quern {
namespace {

constexpr std::string_view kTable = "token_embd.weight";
constexpr std::string_view kOutput = "output.weight";
constexpr int64_t kMaxRank = 4096;

void check_keys(const gguf::Metadata& keys, std::string_view family) {
  if (keys.text("general.type") != "adapter" || keys.text("adapter.type") != "lora") fail("it is not a LoRA adapter");
  const std::string_view own = keys.text("general.architecture").value_or("");
  if (own != family) fail("it is for the family {}, and the model's is {}", gguf::describe(std::string(own)), family);
  if (keys.find("adapter.alora.invocation_tokens") != nullptr) fail("it is an activated LoRA, which is not supported");
}

void check_shapes(const std::string& name, const LowRank& change, const Tensor& whole) {
  const int64_t rank = change.b.columns();
  const bool is_table = name == kTable;
  const Shape a = is_table ? Shape{rank, whole.rows(), 1, 1} : Shape{whole.columns(), rank, 1, 1};
  const Shape b = {rank, is_table ? whole.columns() : whole.rows(), 1, 1};
  if (rank < 1 || rank > kMaxRank) fail("its rank for {} is {}; 1 to {} are allowed", name, rank, kMaxRank);
  if (change.a.shape != a || change.b.shape != b) {
    fail("its matrices for {} are {} and {}, but the model calls for {} and {}; is it for another model?", name,
         to_string(change.a.shape), to_string(change.b.shape), to_string(a), to_string(b));
  }
}

// A product may have only some rows of its tensor.
bool add_to(Product& product, const Tensor& whole, LowRank change) {
  if (product.weight.name != whole.name || product.rotation) return false;
  change.b = change.b.slice_rows((product.weight.data - whole.data) / whole.row_bytes(), product.weight.rows());
  product.adapters.push_back(std::move(change));
  return true;
}

bool add_to_table(Program& program, const Tensor& whole, const LowRank& change) {
  bool added = false;
  for (Op& op : program.ops) {
    auto* embed = std::get_if<Embed>(&op);
    if (embed == nullptr || embed->table.name != whole.name || embed->rotation) continue;
    embed->adapters.push_back(change);
    added = true;
  }
  return added;
}

bool add_to_products(Program& program, const Tensor& whole, const LowRank& change) {
  bool added = false;
  for (Op& op : program.ops) {
    auto* linear = std::get_if<Linear>(&op);
    if (linear == nullptr) continue;
    for (Projection& projection : linear->projections) {
      added |= add_to(projection.product, whole, change);
      added |= projection.up && add_to(*projection.up, whole, change);
    }
  }
  return added;
}

}  // namespace

Adapter read_gguf_adapter(const std::filesystem::path& path, std::string_view family) {
  const auto file = std::make_shared<const gguf::File>(path);
  check_keys(file->metadata(), family);
  const double alpha = file->metadata().real("adapter.lora.alpha").value_or(0);
  if (!std::isfinite(static_cast<float>(alpha))) fail("adapter.lora.alpha is {}", alpha);
  Adapter adapter = {{.storage = file}};
  for (const Tensor& tensor : file->tensors()) {
    // llama.cpp's converter copies the model's own norms.
    if (tensor.name.ends_with("_norm.weight")) continue;
    const std::string name = tensor.name.substr(0, tensor.name.rfind(".lora_"));
    const Tensor* a = file->find(name + ".lora_a");
    const Tensor* b = file->find(name + ".lora_b");
    if (a == nullptr || b == nullptr || (&tensor != a && &tensor != b))
      fail("tensor {} is not half of a pair", tensor.name);
    const TypeInfo& type = type_info(tensor.type);
    if (type.decode == nullptr) fail("tensor {} has the type {}, which is not supported", tensor.name, type.name);
    adapter.changes[name] = {0, *a, *b, alpha == 0 ? 1 : static_cast<float>(alpha / static_cast<double>(b->columns()))};
  }
  return adapter;
}

void add_adapter(const Adapter& adapter, const gguf::File& model, Program& program) {
  if (adapter.changes.empty()) fail("it changes no matrix of the language model");
  for (auto [name, change] : adapter.changes) {
    const Tensor* whole = model.find(name);
    // Where the table is also the output matrix, each of its two uses has a change of its own.
    if (whole == nullptr && name == kOutput) whole = model.find(kTable);
    if (whole == nullptr) fail("it changes {}, which the model lacks", name);
    if (rank(whole->shape) > 2) fail("it changes {}, a stack of matrices, which is not supported", name);
    check_shapes(name, change, *whole);
    change.adapter = static_cast<int>(program.adapters.size());
    // A product's scale also multiplies its adapters, so it must not be part of the stored weights.
    const bool is_scaled = model.find(name.substr(0, name.rfind('.')) + ".scale") != nullptr;
    if (is_scaled || !(name == kTable ? add_to_table : add_to_products)(program, *whole, change))
      fail("it changes {}, which is not supported for a tensor in that place or form", name);
  }
  program.adapters.push_back(static_cast<const LoadedAdapter&>(adapter));
}

}  // namespace quern
