#include "hub/choose.h"

#include <charconv>
#include <cstdlib>
#include <optional>
#include <tuple>

#include "base/error.h"

namespace quern::hub {
namespace {

constexpr size_t kNone = std::string::npos;

// As in llama.cpp, so that a name means the same file to both.
constexpr std::string_view kDefaults[] = {"Q4_K_M", "Q8_0"};

constexpr std::string_view kMtp = "MTP";
constexpr std::string_view kOtherDraftMarks[] = {"DFLASH", "DFLASH2", "EAGLE3", "DSPARK"};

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
std::optional<std::string> find_word(const Names& models, std::string_view quant) {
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

std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }
std::string_view folder_of(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

bool starts_with_mtp(std::string_view path) { return upper_case(name_of(path)).starts_with("MTP-"); }

// The word that shows a file to be a drafter, if any. Whole models that keep their MTP head often have `MTP` in their
// names, so that counts only at the start or, as in llama.cpp, in lower case.
std::string_view draft_mark_of(std::string_view path) {
  const std::string_view name = name_of(path);
  if (starts_with_mtp(name) || name.find("mtp-") != kNone) return kMtp;
  const auto* mark =
      std::ranges::find_if(kOtherDraftMarks, [&](std::string_view word) { return has_word(name, word); });
  return mark != std::end(kOtherDraftMarks) ? *mark : "";
}

bool is_projector(std::string_view path) { return upper_case(name_of(path)).find("MMPROJ") != kNone; }

// The GGUF files that pass `is_wanted`, each split one by its first part. Image projectors and quantization statistics
// never do.
template <class Predicate>
Names weight_files(const Names& paths, const Predicate& is_wanted) {
  Names files;
  for (const std::string& path : paths) {
    const std::string name = upper_case(name_of(path));
    const bool companion = is_projector(path) || (name.find("IMATRIX") != kNone && quant_of(path) == path);
    const Split split = split_of(path);
    const std::string first = split.parts > 0 ? split.part(1) : path;
    if (is_gguf(path) && !companion && is_wanted(path) && !contains(files, first)) files.push_back(first);
  }
  return files;
}

// The first number in the name of the file's weight type, or 0.
int bits_of(const std::string& path) {
  const std::string quant = quant_of(path);
  int bits = 0;
  if (quant != path) std::from_chars(&quant[quant.find_first_of("0123456789")], quant.data() + quant.size(), bits);
  return bits;
}

}  // namespace

bool is_gguf(std::string_view path) { return upper_case(path).ends_with(".GGUF"); }

std::string_view without_extension(std::string_view name) {
  return is_gguf(name) ? name.substr(0, name.rfind('.')) : name;
}

Names model_files(const Names& paths) {
  Names models = weight_files(paths, [](std::string_view path) { return draft_mark_of(path).empty(); });
  if (!models.empty()) return models;
  // If all have `mtp-` within their names, they are no drafters for one another.
  return weight_files(paths,
                      [](std::string_view path) { return draft_mark_of(path) == kMtp && !starts_with_mtp(path); });
}

Names drafter_files(const Names& paths, const Names& marks) {
  Names drafters = weight_files(paths, [&](std::string_view path) {
    return std::ranges::any_of(marks, [&](const std::string& mark) { return upper_case(mark) == draft_mark_of(path); });
  });
  const Names models = model_files(paths);
  std::erase_if(drafters, [&](const std::string& drafter) { return contains(models, drafter); });
  return drafters;
}

Names drafter_files(const Names& paths) {
  Names marks(std::begin(kOtherDraftMarks), std::end(kOtherDraftMarks));
  marks.emplace_back(kMtp);
  return drafter_files(paths, marks);
}

Names projector_files(const Names& paths) {
  Names projectors = paths;
  std::erase_if(projectors, [](const std::string& path) { return !is_gguf(path) || !is_projector(path); });
  return projectors;
}

Names whole_files(Names files, const Names& paths) {
  std::erase_if(files, [&](const std::string& file) {
    return !std::ranges::all_of(parts_of(file), [&](const std::string& part) { return contains(paths, part); });
  });
  return files;
}

std::optional<std::string> nearest_companion(const Names& companions, const std::string& model) {
  const auto distance = [&](const std::string& companion) {
    return std::tuple(-std::ssize(folder_of(companion)), quant_of(companion) != quant_of(model),
                      std::abs(bits_of(companion) - bits_of(model)), companion.size());
  };
  std::optional<std::string> best;
  for (const std::string& companion : companions) {
    if (model.starts_with(folder_of(companion)) && (!best || distance(companion) < distance(*best))) best = companion;
  }
  return best;
}

std::optional<std::string> find_model(const Names& models, std::string_view quant) {
  if (!quant.empty()) return find_word(models, upper_case(without_extension(quant)));
  for (const std::string_view preferred : kDefaults) {
    if (auto model = find_word(models, preferred)) return model;
  }
  return models.empty() ? std::nullopt : std::optional(models.front());
}

std::string choose_model(const Names& models, std::string_view quant, std::string_view place) {
  if (const auto model = find_model(models, quant)) return *model;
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
