#include "models/rotations.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace quern::models {
namespace {

constexpr std::string_view kPrefix = "prism.hadamard.";
constexpr std::string_view kKnown[] = {"version",     "block_size",    "transform",           "axis",
                                       "sign_mode",   "sign_widths",   "sign_values",         "weight_names",
                                       "tied_output", "gdn_v_grouped", "inverse_weight_names"};

std::string key(std::string_view name) { return fmt::format("{}{}", kPrefix, name); }

[[noreturn]] void reject(const gguf::Metadata& metadata, std::string_view name, std::string_view reason) {
  const gguf::Value* value = metadata.find(key(name));
  fail("key {} is {}, but {}", key(name), value == nullptr ? "absent" : gguf::describe(*value), reason);
}

void require_text(const gguf::Metadata& metadata, std::string_view name, std::string_view only) {
  if (metadata.text(key(name)) != only) reject(metadata, name, fmt::format("only {} is supported", only));
}

}  // namespace

Rotations::Rotations(const gguf::File& file) {
  const gguf::Metadata& metadata = file.metadata();
  const std::optional<int64_t> version = metadata.integer(key("version"));
  if (!version) return;
  if (*version != 1 && *version != 2) reject(metadata, "version", "only 1 and 2 are supported");
  require_text(metadata, "transform", "normalized-sylvester-walsh-hadamard");
  require_text(metadata, "axis", "input-last-dimension");
  const int64_t block = metadata.integer(key("block_size")).value_or(0);
  if (block < 1 || block > kWidth.high || !std::has_single_bit(static_cast<uint64_t>(block))) {
    reject(metadata, "block_size", "it must be a power of two");
  }
  block_ = static_cast<int>(block);
  regroups_heads_ = metadata.flag(key("gdn_v_grouped")).value_or(false);
  if (metadata.text(key("sign_mode")) != "identity") read_signs(metadata);

  // An embedding table is listed apart, but its rows are turned like any others. So it also serves as a tied head.
  for (const std::string_view list : {"weight_names", "inverse_weight_names"}) {
    const std::vector<std::string>* names = metadata.texts(key(list));
    if (names == nullptr) continue;
    for (const std::string& name : *names) {
      if (file.find(name) == nullptr) reject(metadata, list, fmt::format("the file lacks the tensor {}", name));
      taken_[name] = false;
    }
  }
  if (taken_.empty()) reject(metadata, "weight_names", "it must name the rotated tensors");
}

void Rotations::read_signs(const gguf::Metadata& metadata) {
  require_text(metadata, "sign_mode", "explicit");
  const std::vector<int64_t> values = metadata.integers(key("sign_values")).value_or(std::vector<int64_t>());
  if (!std::ranges::all_of(values, [](int64_t sign) { return sign == 1 || sign == -1; })) {
    reject(metadata, "sign_values", "each must be 1 or -1");
  }
  auto next = values.begin();
  for (const int64_t width : metadata.integers(key("sign_widths")).value_or(std::vector<int64_t>())) {
    if (width < 1 || width > values.end() - next || signs_.contains(width)) {
      reject(metadata, "sign_widths", fmt::format("they must differ, and add up to the {} signs", values.size()));
    }
    signs_[width].values.assign(next, next + width);
    next += width;
  }
  if (signs_.empty() || next != values.end()) {
    reject(metadata, "sign_widths", fmt::format("they must add up to the {} signs", values.size()));
  }
}

std::optional<Rotation> Rotations::take(const Tensor& matrix, const Keys& keys, Program& program) {
  const auto listed = taken_.find(matrix.name);
  if (listed == taken_.end()) return std::nullopt;
  listed->second = true;
  const int64_t width = matrix.columns();
  if (width % block_ != 0) {
    fail("key {} is {}, but tensor {} has rows of {}", key("block_size"), block_, matrix.name, width);
  }
  Rotation rotation = {block_};
  if (!signs_.empty()) {
    const auto found = signs_.find(width);
    if (found == signs_.end()) fail("key {} lacks the width {} of tensor {}", key("sign_widths"), width, matrix.name);
    Signs& signs = found->second;
    if (!signs.id) {
      signs.id = static_cast<int>(program.vectors.size());
      program.vectors.push_back({key("sign_values"), signs.values});
    }
    rotation.signs = signs.id;
  }
  // A delta net's last matrix may have been rotated before the converter reordered the heads that it reads.
  if (regroups_heads_ && matrix.name.ends_with(".ssm_out.weight")) {
    rotation.head_width = keys.size("ssm.state_size", kHeadWidth);
    rotation.key_heads = keys.size("ssm.group_count", kCount);
    if (width % (rotation.head_width * rotation.key_heads) != 0) {
      fail("key {} is true, but tensor {} does not read a delta net's heads", key("gdn_v_grouped"), matrix.name);
    }
  }
  return rotation;
}

bool Rotations::was_read(std::string_view name) const {
  return block_ != 0 && name.starts_with(kPrefix) && std::ranges::count(kKnown, name.substr(kPrefix.size())) > 0;
}

bool Rotations::is_left(const Tensor& tensor) const {
  const auto listed = taken_.find(tensor.name);
  return listed != taken_.end() && !listed->second;
}

}  // namespace quern::models
