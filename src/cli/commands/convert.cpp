#include "convert/convert.h"

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/shared_flags.h"
#include "hub/model_name.h"

namespace quern::cli {

void convert(Arguments arguments) {
  namespace fs = std::filesystem;
  std::string source;
  std::string output;
  std::string isa;
  bool projector = false;
  hub::Request request;
  quantize::Mix type = convert::conversion_type(convert::kDefaultConversion);
  Flags flags("quern convert (FOLDER | OWNER/REPO) [flags]",
              "Writes a safetensors checkpoint as a GGUF file, and prints the file's path.");
  flags.operand(source);
  flags.add("-o, --outfile FILE", "the file to write, or its folder (default: NAME-TYPE.gguf here)", output);
  flags.add("--outtype TYPE", "f16, q8_0 (default), q4_k_m or another type of quern quantize",
            [&type](const std::string& text) { type = convert::conversion_type(text); });
  flags.set("--mmproj", "write the projector for pictures, and not the language model", projector);
  flags.add("-m, --model FOLDER", "the checkpoint's folder", source);
  flags.add("-hf, -hfr, --hf-repo NAME", "OWNER/REPO on Hugging Face", request.repo);
  flags.add("-hft, --hf-token TOKEN", "access token (default: HF_TOKEN)", request.token);
  flags.set("--offline", "use only what is already downloaded", request.offline);
  add_general_flags(flags, isa);
  flags.parse(arguments);

  if (source.empty() == request.repo.empty()) fail("name one checkpoint: a folder, or OWNER/REPO");
  if (!source.empty() && !fs::is_directory(source)) {
    if (fs::exists(source)) fail("{} is a file; give the folder that holds config.json and the weights", source);
    if (!hub::parse_model_name_unless_path(source))
      fail("there is no folder {}; to name a repository, use -hf OWNER/REPO", source);
    request.repo = source;
  }
  if (const auto model = hub::parse_model_name(request.repo)) {
    if (!model->quant.empty()) type = convert::conversion_type(model->quant);
    request.repo = model->repo;
  }

  const std::string name = (request.repo.empty() ? fs::canonical(source) : fs::path(request.repo)).filename().string();
  fs::path target = output;
  if (projector) type = convert::projector_type(type);
  if (output.empty() || fs::is_directory(target))
    target /= fmt::format("{}{}-{}.gguf", projector ? "mmproj-" : "", name, type.name);
  const auto write = projector ? convert::convert_projector : convert::convert_checkpoint;
  write(request.repo.empty() ? fs::path(source) : hub::fetch_checkpoint(request), target, type, name);
  print(target.string() + "\n");
}

}  // namespace quern::cli
