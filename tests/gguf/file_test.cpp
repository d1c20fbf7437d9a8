#include <numeric>
#include <random>

#include "base/bits.h"
#include "gguf/reader.h"
#include "gguf/writer.h"
#include "support/testing.h"

namespace quern::test {
namespace {

using gguf::Metadata;
using gguf::PlannedTensor;

// Its bytes count up from `first`.
PlannedTensor counting(std::string name, WeightType type, Shape shape, uint8_t first) {
  std::vector<uint8_t> bytes(Tensor{.type = type, .shape = shape}.bytes());
  std::iota(bytes.begin(), bytes.end(), first);
  return {std::move(name), type, shape, [bytes](const gguf::ByteSink& sink) { sink(bytes); }};
}

std::vector<PlannedTensor> some_tensors() {
  return {counting("norm", WeightType::kF32, {5, 1, 1, 1}, 1), counting("experts", WeightType::kQ4_0, {32, 3, 2, 1}, 2),
          counting("last", WeightType::kF16, {16, 2, 1, 1}, 3)};
}

template <class... Scalars>
Metadata with_each(const Scalars&... values) {
  Metadata metadata;
  int index = 0;
  ((metadata.set(fmt::format("one{}", index), values),
    metadata.set(fmt::format("many{}", index++), std::vector<Scalars>{values, Scalars()})),
   ...);
  return metadata;
}

Metadata every_kind_of_value() {
  return with_each(uint8_t{200}, int8_t{-2}, uint16_t{60000}, int16_t{-300}, 4000000000U, -5, 1.5F, true,
                   std::string("a\0é", 4), uint64_t{1} << 40, int64_t{-7}, 0.1);
}

void expect_tensors(const gguf::File& file) {
  ASSERT_EQ(file.tensors().size(), 3);
  for (const PlannedTensor& planned : some_tensors()) {
    const Tensor* tensor = file.find(planned.name);
    ASSERT_NE(tensor, nullptr);
    EXPECT_EQ(tensor->type, planned.type);
    EXPECT_EQ(tensor->shape, planned.shape);
    planned.produce([&](std::span<const uint8_t> bytes) {
      EXPECT_TRUE(std::ranges::equal(bytes, std::span(tensor->data, tensor->bytes()))) << planned.name;
    });
  }
}

class GgufFile : public ::testing::Test {
 protected:
  GgufFile() {
    gguf::write(path_, every_kind_of_value(), some_tensors());
    good_ = read_file(path_);
  }

  std::string error_for(std::string_view bytes) const {
    std::filesystem::remove(path_);  // ext4 would wait for the disk if the file were overwritten
    write_file(path_, bytes);
    return error_of([&] {
      const gguf::File file(path_);
      for (const Tensor& tensor : file.tensors()) {
        const auto whole = tensor.file->bytes();
        EXPECT_GE(tensor.data, whole.data());
        EXPECT_LE(tensor.data - whole.data() + tensor.bytes(), std::ssize(whole));
      }
      for (const auto& entry : file.metadata().entries()) EXPECT_FALSE(gguf::describe(entry.second).empty());
    });
  }

  // The error once `value` stands `offset` bytes after the start of `landmark`.
  template <class T>
  std::string error_with(std::string_view landmark, size_t offset, T value) const {
    std::string bytes = good_;
    write_as(&bytes[bytes.find(landmark) + offset], value);
    return error_for(bytes);
  }

  std::filesystem::path part(int number) const { return folder_ / fmt::format("m-0000{}-of-00003.gguf", number); }

  void write_parts(int32_t claimed_tensors) const {
    for (uint16_t index = 0; index < 3; ++index) {
      Metadata metadata = index == 0 ? every_kind_of_value() : Metadata();
      metadata.set("split.no", index);
      metadata.set("split.count", uint16_t{3});
      metadata.set("split.tensors.count", claimed_tensors);
      gguf::write(part(index + 1), metadata, {&some_tensors()[index], 1});
    }
  }

  TempFolder folder_;
  std::filesystem::path path_ = folder_ / "model.gguf";
  std::string good_;
};

TEST_F(GgufFile, ReadsWhatWasWrittenAtAnyAlignment) {
  for (const uint32_t alignment : {1, 32, 4096}) {
    Metadata metadata = every_kind_of_value();
    metadata.set("general.alignment", alignment);
    gguf::write(path_, metadata, some_tensors());
    const gguf::File file(path_);
    EXPECT_TRUE(file.metadata().entries() == metadata.entries());
    expect_tensors(file);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(file.find("last")->data) % alignment, 0);
    EXPECT_EQ(file.find("absent"), nullptr);
  }
}

TEST_F(GgufFile, EveryTruncationIsCalledIncomplete) {
  for (size_t size = 0; size < good_.size(); ++size) {
    ASSERT_THAT(error_for(good_.substr(0, size)), HasSubstr("incomplete")) << size;
  }
  EXPECT_THAT(error_for(good_.substr(0, good_.size() - 1)),
              HasSubstr(fmt::format("should have {} bytes but has {}", good_.size(), good_.size() - 1)));
}

TEST_F(GgufFile, RandomDamageGivesAnErrorOrTensorsInsideTheFile) {
  constexpr uint64_t kExtremes[] = {0,           1, 9, 0x7FFFFFFF, 0xFFFFFFFF, uint64_t{1} << 49, uint64_t{1} << 63,
                                    ~uint64_t{0}};
  constexpr int kRounds = 3000;
  std::mt19937 random(7);
  int refused = 0;
  for (int round = 0; round < kRounds; ++round) {
    std::string bytes = good_;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    if (round % 2 == 0) write_as(&bytes[random() % (bytes.size() - 8)], kExtremes[round / 2 % std::size(kExtremes)]);
    refused += error_for(bytes).starts_with(path_.string()) ? 1 : 0;
  }
  EXPECT_GT(refused, kRounds / 4);
  EXPECT_LT(refused, kRounds);
}

TEST_F(GgufFile, FaultsInTheHeaderAreNamed) {
  EXPECT_THAT(error_with("GGUF", 4, 1), HasSubstr("version 1"));
  EXPECT_THAT(error_with("GGUF", 4, 3 << 24), HasSubstr("big-endian"));
  EXPECT_THAT(error_with("one3", 3, '2'), HasSubstr("\"one2\" appears twice"));
  EXPECT_THAT(error_with("one3", 4, 77), HasSubstr("unknown value type 77"));
  // A tensor's record: name, u32 rank, i64 sizes, u32 type, i64 offset.
  EXPECT_THAT(error_with("last", 0, read_as<uint32_t>("norm")), HasSubstr("norm appears twice"));
  EXPECT_THAT(error_with("last", 4, 5), HasSubstr("last has 5 dimensions"));
  EXPECT_THAT(error_with("last", 8, int64_t{-1}), HasSubstr("last has the impossible size"));
  EXPECT_THAT(error_with("last", 24, 99), HasSubstr("last has the unknown type 99"));
  EXPECT_THAT(error_with("last", 24, WeightType::kQ8_0), HasSubstr("multiple of 32"));
  EXPECT_THAT(error_with("last", 28, int64_t{161}), HasSubstr("last is not aligned"));
  EXPECT_THAT(error_with("last", 28, int64_t{64}), HasSubstr("last overlaps"));
}

TEST_F(GgufFile, AnyPartOpensASplitModel) {
  write_parts(3);
  for (const int number : {1, 2, 3}) {
    const gguf::File file(part(number));
    expect_tensors(file);
    EXPECT_EQ(file.metadata().integer("one5"), -5);
  }
}

TEST_F(GgufFile, FaultsInASplitModelAreNamed) {
  const auto error = [](const std::filesystem::path& path) { return error_of([&] { const gguf::File file(path); }); };
  write_parts(4);
  EXPECT_THAT(error(part(1)), HasSubstr("should hold 4 tensors but hold 3"));
  write_parts(3);
  std::filesystem::rename(part(3), path_);
  EXPECT_THAT(error(part(1)), HasSubstr("missing: " + part(3).string()));
  EXPECT_THAT(error(path_), HasSubstr("must end in -00003-of-00003.gguf"));
}

TEST_F(GgufFile, AFailedWriteKeepsTheOldFile) {
  std::vector<PlannedTensor> tensors = some_tensors();
  tensors[1].shape[1] += 1;
  EXPECT_THAT(error_of([&] { gguf::write(path_, {}, tensors); }), HasSubstr("tensor experts should have"));
  EXPECT_EQ(read_file(path_), good_);
}

TEST(GgufMetadata, GettersTakeAnyWidthButNoOtherKind) {
  const Metadata metadata = every_kind_of_value();
  EXPECT_EQ(metadata.integer("one1"), -2);
  EXPECT_EQ(metadata.integer("one4"), 4000000000);
  EXPECT_EQ(metadata.real("one0"), 200);
  EXPECT_EQ(metadata.flag("one7"), true);
  EXPECT_EQ(metadata.integers("many3"), std::vector<int64_t>({-300, 0}));
  EXPECT_EQ(metadata.integers("one2"), std::vector<int64_t>({60000}));
  EXPECT_EQ(metadata.text("absent"), std::nullopt);
  EXPECT_THAT(error_of([&] { metadata.integer("one6"); }), HasSubstr("key one6 should be a whole number, but is 1.5"));
  EXPECT_THAT(error_of([&] { metadata.text("many8"); }), HasSubstr("key many8 should be text"));
}

}  // namespace
}  // namespace quern::test
