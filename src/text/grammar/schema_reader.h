#pragma once

#include "text/grammar/schema_document.h"

namespace quern::grammar {

// Reads all of `root` that can be reached, which must outlive the document. Keywords that no draft defines are skipped,
// as the standard says, and those that are malformed or beyond a grammar are given up. In the result, the schemas that
// apply to one value form no loop and no long chain, so whatever follows them may recurse freely.
const Schema& read_schema(SchemaDocument& document, const Json& root);

}  // namespace quern::grammar
