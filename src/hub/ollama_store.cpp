// Reads Ollama's store, and never writes to it:
//
//     manifests/HOST/NAMESPACE/MODEL/TAG   JSON, whose `layers` each have a media type and a digest
//     blobs/sha256-HEX                     a layer
#include <nlohmann/json.hpp>

#include "base/json_field.h"
#include "base/json_parse.h"
#include "base/os/process.h"
#include "base/os/user_folders.h"
#include "hub/cache.h"
#include "hub/local_models.h"
#include "text/text_file.h"

namespace quern::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxTextBytes = 1 << 20;

// A Modelfile's parameters, with the flags that they stand for. `num_ctx` is left out, since a context here costs
// nothing until it is used.
constexpr std::pair<const char*, const char*> kParameters[] = {
    {"temperature", "temp"},
    {"top_k", "top-k"},
    {"top_p", "top-p"},
    {"min_p", "min-p"},
    {"typical_p", "typical"},
    {"repeat_penalty", "repeat-penalty"},
    {"repeat_last_n", "repeat-last-n"},
    {"presence_penalty", "presence-penalty"},
    {"frequency_penalty", "frequency-penalty"},
    {"seed", "seed"},
};

std::vector<fs::path> store_roots() {
  if (const fs::path named = environment_value("OLLAMA_MODELS"); !named.empty()) return {named};
  // The second belongs to Ollama's service on Linux.
  return {home_path(".ollama/models"), "/usr/share/ollama/.ollama/models"};
}

// Only hexadecimal digits, so that a manifest cannot lead out of the store.
fs::path blob_of(const fs::path& root, const Field& digest) {
  std::string_view hex = digest.text();
  if (!take_prefix(hex, "sha256:") || hex.size() != 64 ||
      hex.find_first_not_of("0123456789abcdef") != std::string::npos)
    digest.reject("is not a SHA-256");
  return root / "blobs" / fmt::format("sha256-{}", hex);
}

void read_parameters(const Field& parameters, LocalModel& model) {
  for (const auto& [name, flag] : kParameters) {
    if (const Field value = parameters[name]) model.settings.emplace_back(flag, to_text(value.json()));
  }
  if (const Field limit = parameters["num_predict"]; limit && limit.real() > 0)
    model.settings.emplace_back("n-predict", to_text(limit.json()));
  for (const Field& stop : parameters["stop"].items()) model.stops.push_back(stop.text());
}

// As `ollama list` shows it.
std::string name_of(const fs::path& manifest) {
  Names parts;
  for (const fs::path& part : manifest) parts.push_back(part.string());
  const std::string name = fmt::format("{}:{}", parts[2], parts[3]);
  if (parts[0].find("ollama") == std::string::npos) return fmt::format("{}/{}/{}", parts[0], parts[1], name);
  return parts[1] == "library" ? name : fmt::format("{}/{}", parts[1], name);
}

// Its path is empty if it has no GGUF file.
LocalModel read_manifest(const fs::path& root, const fs::path& name) try {
  const auto manifest = parse_json(read_file(root / "manifests" / name, kMaxTextBytes), "the manifest");
  LocalModel model = {.name = name_of(name), .source = LocalModel::Source::kOllama};
  for (const Field& layer : Field(&manifest)["layers"].items()) {
    std::string_view kind = layer["mediaType"].text();
    if (!take_prefix(kind, "application/vnd.ollama.image.")) continue;
    const fs::path blob = blob_of(root, layer["digest"]);
    if (kind == "model") model.path = blob;
    if (kind == "projector") model.projector = blob;
    if (kind == "adapter") model.adapters.push_back(blob.string());
    if (kind == "system") model.system = read_file(blob, kMaxTextBytes);
    if (kind != "params") continue;
    const auto parameters = parse_json(read_file(blob, kMaxTextBytes), "the parameters");
    read_parameters(Field(&parameters), model);
  }
  return model;
} catch (const Error&) {
  return {};
}

}  // namespace

std::vector<LocalModel> ollama_models() {
  std::vector<LocalModel> found;
  for (const fs::path& root : store_roots()) {
    for (const fs::path name : root.empty() ? Names() : files_under(root / "manifests")) {
      if (std::distance(name.begin(), name.end()) != 4) continue;
      std::error_code absent;
      if (LocalModel model = read_manifest(root, name); fs::is_regular_file(model.path, absent))
        found.push_back(std::move(model));
    }
  }
  return found;
}

}  // namespace quern::hub
