#include "hub/choose.h"

#include <charconv>
#include <optional>

#include "base/error.h"

namespace quern::hub {
namespace {

constexpr size_t kNone = std::string::npos;

// After llama.cpp's default, the types that Quern runs, from the usual trade of size for quality upward.
constexpr std::string_view kDefaults[] = {"Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q5_K_S", "Q6_K", "Q8_0",
                                          "Q5_0",   "Q4_1",   "Q5_1", "F16",    "FP16",   "BF16", "F32"};

// Whether `text` starts like `shape`, in which '#' stands for any digit.
bool starts_like(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text.substr(0, shape.size()), shape,
                            [](char c, char wanted) { return wanted == '#' ? c >= '0' && c <= '9' : c == wanted; });
}

bool starts_word(std::string_view text, size_t at) {
  return at == 0 || std::string_view("-._/").find(text[at - 1]) != kNone;
}

// An underscore does not end a word, so Q4_K is not in Q4_K_M.
bool has_word(std::string_view path, std::string_view word) {
  const std::string text = upper_case(path);
  for (size_t at = text.find(word); at != kNone; at = text.find(word, at + 1)) {
    if (starts_word(text, at) && text.find_first_of("-./", at + word.size()) == at + word.size()) return true;
  }
  return false;
}

// What a user would write after the colon to get this file; its name if that has no such word.
std::string quant_of(const std::string& path) {
  const std::string text = upper_case(path);
  for (size_t at = text.size(); at-- > 0;) {
    for (const std::string_view shape : {"Q#", "IQ#", "TQ#", "F##", "BF16", "FP##", "MXFP4"}) {
      if (starts_word(text, at) && starts_like(std::string_view(text).substr(at), shape)) {
        return text.substr(at, text.find_first_of("-./", at) - at);
      }
    }
  }
  return path;
}

// The shortest name has the fewest extra words, so it is the plainest variant.
std::optional<std::string> find_model(const Names& models, std::string_view quant) {
  std::optional<std::string> best;
  for (const std::string& model : models) {
    if (has_word(model, quant) && (!best || model.size() < best->size())) best = model;
  }
  return best;
}

struct Split {
  std::string stem;
  int parts = 0;  // 0 for a file that is not a part

  std::string part(int number) const { return fmt::format("{}-{:05}-of-{:05}.gguf", stem, number, parts); }
};

Split split_of(std::string_view path) {
  constexpr std::string_view kShape = "-#####-of-#####.gguf";
  const std::string_view end = path.substr(path.size() - std::min(path.size(), kShape.size()));
  if (!starts_like(end, kShape)) return {};
  Split split = {.stem = std::string(path.substr(0, path.size() - end.size()))};
  std::from_chars(&end[kShape.rfind('-') + 1], &end.back(), split.parts);
  return split;
}

}  // namespace

bool is_gguf(std::string_view path) { return upper_case(path).ends_with(".GGUF"); }

Names model_files(const Names& paths) {
  Names models;
  for (const std::string& path : paths) {
    const std::string name = upper_case(path.substr(path.rfind('/') + 1));
    // An image projector, a draft head and quantization statistics all come as GGUF files too.
    const bool companion = name.find("MMPROJ") != kNone || name.starts_with("MTP-") ||
                           (name.find("IMATRIX") != kNone && quant_of(path) == path);
    const Split split = split_of(path);
    const std::string first = split.parts > 0 ? split.part(1) : path;
    if (is_gguf(path) && !companion && !contains(models, first)) models.push_back(first);
  }
  return models;
}

std::string choose_model(const Names& models, std::string_view quant, std::string_view place) {
  if (quant.empty()) {
    for (const std::string_view usual : kDefaults) {
      if (const auto model = find_model(models, usual)) return *model;
    }
    return models.front();
  }
  if (const auto model = find_model(models, upper_case(quant))) return *model;
  Names quants;
  for (const std::string& model : models) {
    if (!contains(quants, quant_of(model))) quants.push_back(quant_of(model));
  }
  fail("{} has no {} model; it has {}", place, quant, joined(quants));
}

Names parts_of(const std::string& path) {
  const Split split = split_of(path);
  if (split.parts == 0) return {path};
  Names parts;
  for (int number = 1; number <= split.parts; ++number) parts.push_back(split.part(number));
  return parts;
}

}  // namespace quern::hub
