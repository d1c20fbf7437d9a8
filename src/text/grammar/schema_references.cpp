#include "text/grammar/schema_references.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace quern::grammar {
namespace {

std::string_view text_of(const Json& object, std::string_view name) {
  const Json* member = find_member(object, name);
  if (member == nullptr || !member->is_string()) return {};
  return member->get_ref<const std::string&>();
}

// The address, and the fragment with its #.
std::pair<std::string_view, std::string_view> split_uri(std::string_view uri) {
  const size_t mark = std::min(uri.find('#'), uri.size());
  return {uri.substr(0, mark), mark < uri.size() ? uri.substr(mark) : "#"};
}

}  // namespace

SchemaReferences::SchemaReferences(SchemaDocument& document, const Json& root) : document_(document), root_(root) {
  index(root, &root);
}

void SchemaReferences::index(const Json& value, const Json* resource) {
  if (!value.is_structured()) return;
  const std::string_view id = text_of(value, "$id");
  const auto [address, fragment] = split_uri(id.empty() ? text_of(value, "id") : id);
  if (!address.empty() && fragment == "#") resources_.try_emplace(address, resource = &value);
  for (const std::string_view anchor : {fragment.substr(1), text_of(value, "$anchor")}) {
    if (!anchor.empty()) anchors_.try_emplace({resource, anchor}, &value);
  }
  if (!text_of(value, "$ref").empty()) resource_of_[&value] = resource;
  for (const Json& part : value) index(part, resource);
}

const Json* SchemaReferences::find_fragment(const Json& resource, std::string_view fragment) {
  if (const auto anchor = anchors_.find({&resource, fragment.substr(1)}); anchor != anchors_.end())
    return anchor->second;
  const auto [entry, is_new] = found_.try_emplace({&resource, fragment});
  if (is_new) {
    // Members are found by a scan, and there are about as many definitions as different references.
    document_.spend(found_.size() / 16);
    entry->second = find_reference(resource, fragment);
  }
  return entry->second;
}

const Json* SchemaReferences::find(const Json& schema, std::string_view reference) {
  const auto [address, fragment] = split_uri(reference);
  if (!address.empty()) {
    const auto resource = resources_.find(address);
    return resource != resources_.end() ? find_fragment(*resource->second, fragment) : nullptr;
  }
  const auto own = resource_of_.find(&schema);
  const Json* found = own != resource_of_.end() ? find_fragment(*own->second, fragment) : nullptr;
  return found != nullptr ? found : find_fragment(root_, fragment);
}

}  // namespace quern::grammar
