#include "hub/import/convert.h"

#include "base/error.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/shared_flags.h"

namespace quern::cli {

void convert(Arguments arguments) {
  namespace fs = std::filesystem;
  std::string source;
  std::string output;
  std::string isa;
  hub::Request request;
  hub::Mix type = hub::conversion_type(hub::kDefaultConversion);
  Flags flags("quern convert (FOLDER | OWNER/REPO) [flags]",
              "Writes a safetensors checkpoint as a GGUF file, and prints the file's path.");
  flags.operand(source);
  flags.add("-o, --outfile FILE", "the file to write, or its folder (default: NAME-TYPE.gguf here)", output);
  flags.add("--outtype TYPE", "f16, q8_0 (default), q4_k_m or another type of quern quantize",
            [&type](const std::string& text) { type = hub::conversion_type(text); });
  flags.add("-m, --model FOLDER", "the checkpoint's folder", source);
  flags.add("-hf, -hfr, --hf-repo NAME", "OWNER/REPO on Hugging Face", request.repo);
  flags.add("-hft, --hf-token TOKEN", "access token (default: HF_TOKEN)", request.token);
  flags.set("--offline", "use only what is already downloaded", request.offline);
  add_general_flags(flags, isa);
  flags.parse(arguments);

  if (source.empty() == request.repo.empty()) fail("name one checkpoint: a folder, or OWNER/REPO");
  if (!source.empty() && !fs::is_directory(source)) {
    if (fs::exists(source)) fail("{} is a file; give the folder that holds config.json and the weights", source);
    // A mistyped path must not be taken for a repository.
    const fs::path path = source;
    if (std::ranges::count(source, '/') != 1 || !path.has_filename() || fs::exists(path.parent_path())) {
      fail("there is no folder {}; to name a repository, use -hf OWNER/REPO", source);
    }
    request.repo = source;
  }
  if (const size_t colon = request.repo.find(':'); colon != std::string::npos) {
    type = hub::conversion_type(request.repo.substr(colon + 1));
    request.repo.resize(colon);
  }

  const std::string name = (request.repo.empty() ? fs::canonical(source) : fs::path(request.repo)).filename();
  fs::path target = output;
  if (output.empty() || fs::is_directory(target)) target /= fmt::format("{}-{}.gguf", name, type.name);
  hub::convert_checkpoint(request.repo.empty() ? fs::path(source) : hub::fetch_checkpoint(request), target, type, name);
  print(target.string() + "\n");
}

}  // namespace quern::cli
