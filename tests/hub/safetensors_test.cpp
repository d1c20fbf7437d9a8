#include "convert/safetensors.h"

#include "support/testing.h"

namespace quern::test {
namespace {

// A file with one tensor `t`, and eight bytes of data.
std::string file_with(const std::string& entry) {
  const std::string header = R"({"t": {)" + entry + "}}";
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + "01234567";
}

std::string complaint_about(const std::string& entry) {
  const TempFolder folder;
  write_file(folder / "a", file_with(entry));
  return error_of([&] { convert::Safetensors().add_file(folder / "a"); });
}

TEST(Safetensors, FindsATensorsBytesAndRefusesASecondCopy) {
  const TempFolder folder;
  write_file(folder / "a", file_with(R"("dtype": "BF16", "shape": [1, 3], "data_offsets": [2, 8])"));
  convert::Safetensors weights;
  weights.add_file(folder / "a");
  const convert::StoredTensor& tensor = *weights.find("t");
  EXPECT_EQ(tensor.type, WeightType::kBF16);
  EXPECT_THAT(tensor.shape, ElementsAre(1, 3));
  EXPECT_EQ(std::string(tensor.bytes.begin(), tensor.bytes.end()), "234567");
  EXPECT_THAT(error_of([&] { weights.add_file(folder / "a"); }), HasSubstr("tensor t is in both"));
}

TEST(Safetensors, ChecksEachEntryAgainstTheFile) {
  for (const auto& [entry, complaint] : {
           std::pair{R"("shape": [3], "data_offsets": [0, 12])", "is incomplete"},
           {R"("shape": [2], "data_offsets": [0, 9223372036854775807])", "is incomplete"},
           {R"("shape": [2], "data_offsets": [-8, 0])", "is not a range"},
           {R"("shape": [2], "data_offsets": [8, 0])", "is not a range"},
           {R"("shape": [2], "data_offsets": [8])", "must hold two numbers"},
           {R"("shape": [3], "data_offsets": [0, 8])", "has 8 bytes, but its shape needs 12"},
           {R"("shape": [-1, -2], "data_offsets": [0, 8])", "is out of range"},
           {R"("shape": [4611686018427387906], "data_offsets": [0, 8])", "is out of range"},
       }) {
    EXPECT_THAT(complaint_about(std::string(R"("dtype": "F32", )") + entry), HasSubstr(complaint)) << entry;
  }
}

}  // namespace
}  // namespace quern::test
