#include "hub/model_name.h"

#include <filesystem>

#include "base/error.h"
#include "hub/choose.h"
#include "hub/http.h"
#include "hub/listing.h"
#include "hub/settings.h"

namespace quern::hub {
namespace {

// Removes the text up to the first `separator`, and that too, and returns the former.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

bool take_in_any_case(std::string_view& text, std::string_view prefix) {
  return upper_case(text).starts_with(upper_case(prefix)) && take_prefix(text, text.substr(0, prefix.size()));
}

// What follows the hub's host, if `text` is an address there.
std::optional<std::string_view> path_on_hub(std::string_view text) {
  if (take_in_any_case(text, hub_endpoint() + "/") || take_in_any_case(text, "hf://")) return text;
  for (const std::string_view start : {"https://", "http://", "www."}) take_in_any_case(text, start);
  if (take_in_any_case(text, "huggingface.co/") || take_in_any_case(text, "hf.co/")) return text;
  return std::nullopt;
}

std::optional<ModelName> parse_plain(std::string_view text) {
  constexpr std::string_view kAllowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._/";
  ModelName name = {.repo = std::string(take_until(text, ':'))};
  if (std::ranges::count(name.repo, '/') != 1 || !stays_inside(name.repo) ||
      upper_case(name.repo).find_first_not_of(kAllowed) != std::string::npos) {
    return std::nullopt;
  }
  name.quant = upper_case(without_extension(text));
  if (name.quant == "LATEST") name.quant.clear();  // llama.cpp's word for the default
  return name;
}

// OWNER/REPO[/VIEW/BRANCH/PATH][?QUERY][#FRAGMENT]
std::optional<ModelName> parse_address(std::string_view address) {
  std::string_view query = take_until(address, '#');
  std::string_view path = take_until(query, '?');
  const std::string_view owner = take_until(path, '/');
  std::optional<ModelName> name = parse_plain(fmt::format("{}/{}", owner, take_until(path, '/')));
  if (!name) return std::nullopt;

  const std::string_view view = take_until(path, '/');
  if (view == "tree" || view == "blob" || view == "resolve") {
    const std::string_view branch = take_until(path, '/');
    if (!branch.empty() && branch != "main") fail("only the main branch of {} can be read, not {}", name->repo, branch);
    if (is_gguf(path)) name->file = url_decoded(path);
    // A folder holds the parts of one type.
    if (view == "tree" && !path.empty()) name->quant = upper_case(url_decoded(take_until(path, '/')));
  }
  while (!query.empty()) {
    std::string_view field = take_until(query, '&');
    if (take_in_any_case(field, "show_file_info=") && is_gguf(field)) name->file = url_decoded(field);
  }
  return name;
}

}  // namespace

std::optional<ModelName> parse_model_name(std::string_view text) {
  const auto path = path_on_hub(text);
  return path ? parse_address(*path) : parse_plain(text);
}

std::optional<ModelName> parse_model_name_unless_path(std::string_view text) {
  std::optional<ModelName> name = parse_model_name(text);
  if (!name || path_on_hub(text)) return name;
  const std::filesystem::path repo = name->repo;
  std::error_code absent;
  if (is_gguf(name->repo) || std::filesystem::exists(repo.parent_path(), absent)) return std::nullopt;
  return name;
}

}  // namespace quern::hub
