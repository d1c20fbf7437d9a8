// How one model writes reasoning, content and calls. The texts are markers, as in markers.h, with the white space that
// the template puts around them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/token.h"

namespace quern::chat {

enum class ArgumentSyntax : uint8_t {
  kJson,    // {"k": "v"}
  kPython,  // (k="v")
  kGemma,   // {k:<|"|>v<|"|>}
  kTags,    // each parameter between tags, with strings bare and other values as JSON
};

// A parameter is `start`, its name, one of `middles`, its value and `end`.
struct ParameterTags {
  std::string start;
  std::vector<std::string> middles;  // several if they name the value's type; the first is for strings
  std::string end;
  std::string separator;    // white space between two parameters
  std::string quote_start;  // around a string that holds markup, if the template has such a thing
  std::string quote_end;
};

// The start of a head, after which a call is taken to have opened.
struct Opener {
  enum class Place : uint8_t { kBeforeText, kInContent, kInReasoning };

  std::string marker;
  Place place = Place::kInContent;
  bool needs_tool = false;  // it might be ordinary text, so it counts only with the name of an offered tool
  bool operator==(const Opener&) const = default;
};

// Calls are written as: a head, arguments, `tail`; for each further call `next`, arguments, `tail`; then `close`.
struct CallSyntax {
  std::vector<std::string> heads;  // the template's own, then others that its models write
  ArgumentSyntax arguments = ArgumentSyntax::kJson;
  ParameterTags tags;
  std::string tail;
  std::string next;  // empty if a reply has only one call
  std::string close;

  std::vector<Opener> openers;
  std::vector<Token> finishing_tokens;  // that might finish an opener and go on beyond it
  std::vector<Token> opening_tokens;    // those of them that need no text before them for that
};

struct Dialect {
  std::string reasoning_start;
  std::string reasoning_end;
  std::vector<std::string> content_starts;  // the usual one first
  std::vector<std::string> content_ends;    // the longest first; anything may follow them that may start a reply
  bool pads_content = false;                // white space comes between the prompt and the content
  CallSyntax calls;
};

}  // namespace quern::chat
