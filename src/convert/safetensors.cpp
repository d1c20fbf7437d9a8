//   u64 header size | JSON header: name -> {dtype, shape, data_offsets} | tensor data
#include "convert/safetensors.h"

#include "base/bits.h"
#include "base/error.h"
#include "base/json.h"

namespace quern::convert {
namespace {

constexpr size_t kHeaderStart = sizeof(uint64_t);
constexpr uint64_t kLargestHeader = 100'000'000;  // the format's own limit

std::optional<WeightType> float_type(std::string_view dtype) {
  for (const WeightType type : {WeightType::kF32, WeightType::kF16, WeightType::kBF16}) {
    if (type_info(type).name == dtype) return type;
  }
  return std::nullopt;
}

std::string_view header_text(const MappedFile& file) {
  const std::string_view all(reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size());
  const std::string name = file.path().string();
  if (all.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the weights; run `git lfs pull` in its folder", name);
  }
  if (all.size() < kHeaderStart) fail("{} is incomplete: it has only {} bytes", name, all.size());
  const auto size = read_as<uint64_t>(all.data());
  if (size > kLargestHeader) fail("{} is not a safetensors file", name);
  if (size > all.size() - kHeaderStart) fail("{} is incomplete: it ends inside its header", name);
  return all.substr(kHeaderStart, size);
}

StoredTensor read_entry(const std::string& name, const Json& entry, const MappedFile& file, size_t data_start) {
  StoredTensor tensor = {.name = name, .dtype = entry["dtype"].text(), .file = &file};
  tensor.type = float_type(tensor.dtype);
  const std::vector<Json> offsets = entry["data_offsets"].items();
  if (offsets.size() != 2) entry["data_offsets"].reject("must hold two numbers");
  const int64_t begin = offsets[0].integer();
  const int64_t end = offsets[1].integer();
  if (begin < 0 || end < begin) entry["data_offsets"].reject("is not a range of bytes");
  if (data_start + end > file.bytes().size()) {
    fail("{} is incomplete: tensor {} needs {} bytes, but the file has {}", file.path().string(), name,
         data_start + end, file.bytes().size());
  }
  tensor.bytes = file.bytes().subspan(data_start + begin, end - begin);

  int64_t bytes = tensor.type ? type_info(*tensor.type).block_bytes : 1;
  for (const Json& size : entry["shape"].items()) {
    tensor.shape.push_back(size.integer());
    if (size.integer() < 0 || __builtin_mul_overflow(bytes, size.integer(), &bytes)) size.reject("is out of range");
  }
  if (tensor.type && bytes != end - begin) {
    entry.reject(fmt::format("has {} bytes, but its shape needs {}", end - begin, bytes));
  }
  return tensor;
}

}  // namespace

void Safetensors::add_file(const std::filesystem::path& path, const std::string& prefix) {
  const MappedFile& file = *files_.emplace_back(std::make_unique<MappedFile>(path));
  const std::string_view header = header_text(file);
  for (const auto& [key, entry] : Json::parse(header, "the header of " + path.string()).members()) {
    if (key == "__metadata__") continue;
    const std::string name = prefix + key;
    if (const StoredTensor* first = find(name)) {
      fail("tensor {} is in both {} and {}", name, first->file->path().string(), path.string());
    }
    tensors_.emplace(name, read_entry(name, entry, file, kHeaderStart + header.size()));
  }
}

const StoredTensor* Safetensors::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

}  // namespace quern::convert
