#include "gguf/writer.h"

#include "base/bits.h"
#include "base/error.h"
#include "base/os/atomic_file.h"
#include "base/os/overwrite.h"
#include "gguf/layout.h"
#include "gguf/reader.h"

namespace quern::gguf {
namespace {

class Output {
 public:
  explicit Output(const std::filesystem::path& path) : file_(path) {}

  int64_t position() const { return position_; }
  void commit() { file_.commit(); }

  void put_bytes(const void* data, size_t bytes) {
    file_.write(data, bytes);
    position_ += bytes;
  }

  template <class T>
  void put(const T& value) {
    put_bytes(&value, sizeof value);
  }

  void put(const std::string& text) {
    put<uint64_t>(text.size());
    put_bytes(text.data(), text.size());
  }

  template <class T>
  void put(const std::vector<T>& values) {
    put<uint64_t>(values.size());
    for (const T& value : values) put(value);
  }

  void pad(int64_t alignment) {
    while (position_ % alignment != 0) put<uint8_t>(0);
  }

 private:
  AtomicFile file_;
  int64_t position_ = 0;
};

int64_t byte_size(const PlannedTensor& tensor) { return Tensor{.type = tensor.type, .shape = tensor.shape}.bytes(); }

// Importance matrices, adapters and image projectors are GGUF files too.
std::string type_of(const Metadata& metadata) { return std::string(metadata.text("general.type").value_or("model")); }

void check_replaceable(const std::filesystem::path& path, const Metadata& metadata) {
  check_same_kind(path, kMagic, "a GGUF file");
  std::string older;
  try {
    older = type_of(File(path).metadata());
  } catch (const Error&) {
    return;  // absent or damaged
  }
  if (older != type_of(metadata)) {
    fail("{} exists and is of the type {}, so it is left as it is; choose another name or remove it", path.string(),
         describe(older));
  }
}

}  // namespace

void write(const std::filesystem::path& path, const Metadata& metadata, std::span<const PlannedTensor> tensors) {
  const int64_t alignment = metadata.integer("general.alignment").value_or(kDefaultAlignment);
  check_replaceable(path, metadata);
  Output out(path);
  out.put_bytes(kMagic.data(), kMagic.size());
  out.put(kVersion);
  out.put<uint64_t>(tensors.size());
  out.put<uint64_t>(metadata.entries().size());
  for (const auto& [key, value] : metadata.entries()) {
    out.put(key);
    if (value.index() >= kScalarKinds) out.put(kArrayType);
    out.put(scalar_type(value.index() % kScalarKinds));
    std::visit([&](const auto& stored) { out.put(stored); }, value);
  }

  int64_t offset = 0;
  for (const PlannedTensor& tensor : tensors) {
    out.put(tensor.name);
    out.put<uint32_t>(rank(tensor.shape));
    for (int i = 0; i < rank(tensor.shape); ++i) out.put(tensor.shape[i]);
    out.put(tensor.type);
    out.put(offset);
    offset += round_up(byte_size(tensor), alignment);
  }
  out.pad(alignment);

  for (const PlannedTensor& tensor : tensors) {
    const int64_t start = out.position();
    tensor.produce([&](std::span<const uint8_t> bytes) { out.put_bytes(bytes.data(), bytes.size()); });
    if (out.position() - start != byte_size(tensor)) {
      fail("tensor {} should have {} bytes but got {}", tensor.name, byte_size(tensor), out.position() - start);
    }
    out.pad(alignment);
  }
  out.commit();
}

}  // namespace quern::gguf
