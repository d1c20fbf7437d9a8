#pragma once

#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "text/grammar/schema_document.h"

namespace quern::grammar {

// Finds what a $ref leads to within one JSON schema. A part with an $id of its own is a resource, and a fragment such
// as #/$defs/Pet or #pet is looked for in the resource that holds the reference, and then in the root.
class SchemaReferences {
 public:
  SchemaReferences(SchemaDocument& document, const Json& root);

  // Null if it leads nowhere. `schema` is the object that holds the reference.
  const Json* find(const Json& schema, std::string_view reference);

 private:
  void index(const Json& value, const Json* resource);
  const Json* find_fragment(const Json& resource, std::string_view fragment);

  SchemaDocument& document_;
  const Json& root_;
  std::map<std::string_view, const Json*> resources_;
  std::map<std::pair<const Json*, std::string_view>, const Json*> anchors_;  // by resource and name
  std::unordered_map<const Json*, const Json*> resource_of_;                 // for each holder of a reference
  std::map<std::pair<const Json*, std::string_view>, const Json*> found_;    // by resource and fragment
};

}  // namespace quern::grammar
