#include "text/jinja/parser.h"

#include <initializer_list>

#include "text/jinja/expression_parser.h"

namespace quern::jinja {
namespace {

using enum Statement::Kind;

// Tags that end a block. The last one ends the statement too.
using Endings = std::initializer_list<std::string_view>;

bool mentions(std::span<const Token> tokens, std::string_view variable) {
  for (size_t i = 1; i + 1 < tokens.size(); ++i) {
    if (tokens[i].spelling == variable && tokens[i - 1].spelling != "." && tokens[i + 1].spelling != "=") return true;
  }
  return false;
}

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(lex(source)), expressions_(tokens_) {}

  // Stops at the name of one of `endings`, or at the end of the template.
  Block statements(Endings endings) {
    Block block;
    while (!tokens_.at(Token::Kind::kEnd)) {
      Statement statement{.line = tokens_.line()};
      if (tokens_.at(Token::Kind::kText)) {
        statement.expressions.push_back({.line = statement.line, .value = tokens_.next().value});
      } else if (tokens_.take("{{")) {
        statement.expressions.push_back(expressions_.tuple());
        tokens_.expect("}}");
      } else {
        tokens_.expect("{%");
        if (std::ranges::count(endings, tokens_.peek().spelling) > 0) break;
        read_tag(statement, endings);
        tokens_.expect("%}");
      }
      block.push_back(std::move(statement));
    }
    return block;
  }

 private:
  void read_tag(Statement& statement, Endings endings) {
    const std::string& tag = tokens_.expect_name();
    if (tag == "if") return read_if(statement);
    if (tag == "for") return read_for(statement);
    if (tag == "set") return read_set(statement);
    if (tag == "macro") return read_macro(statement);
    if (tag == "call") return read_call(statement);
    if (tag == "filter") return read_filter(statement);
    if (tag == "with") return read_with(statement);
    if (tag == "generation") return read_generation(statement);
    if (tag == "break" || tag == "continue") {
      if (!in_loop_) fail_at(statement.line, fmt::format("'{}' is outside a loop", tag));
      statement.kind = tag == "break" ? kBreak : kContinue;
      return;
    }
    if (!tag.starts_with("end") && tag != "else" && tag != "elif") {
      fail_at(statement.line, fmt::format("the tag '{}' is unknown or not supported", tag));
    }
    if (std::empty(endings)) fail_at(statement.line, fmt::format("'{}' has no block to end", tag));
    fail_at(statement.line, fmt::format("expected '{}', but found '{}'", *std::rbegin(endings), tag));
  }

  // Adds a block to the statement, and returns the tag that ended it.
  std::string_view read_block(Statement& statement, Endings endings, bool in_loop) {
    const TokenStream::Nesting nesting(tokens_);
    tokens_.take(":");
    tokens_.expect("%}");
    const bool outer = std::exchange(in_loop_, in_loop);
    statement.blocks.push_back(statements(endings));
    in_loop_ = outer;
    if (tokens_.at(Token::Kind::kEnd)) {
      fail_at(statement.line, fmt::format("the block lacks its '{}'", *std::rbegin(endings)));
    }
    return tokens_.next().spelling;
  }

  void read_if(Statement& statement) {
    statement.kind = kIf;
    std::string_view ending = "elif";
    while (ending == "elif") {
      statement.expressions.push_back(expressions_.plain_tuple());
      ending = read_block(statement, {"elif", "else", "endif"}, in_loop_);
    }
    if (ending == "else") read_block(statement, {"endif"}, in_loop_);
  }

  void read_for(Statement& statement) {
    statement.kind = kFor;
    statement.expressions.push_back(expressions_.target());
    tokens_.expect("in");
    statement.expressions.push_back(expressions_.plain_tuple());
    if (tokens_.take("if")) statement.expressions.push_back(expressions_.expression());
    statement.recursive = tokens_.take("recursive");
    if (read_block(statement, {"else", "endfor"}, true) == "else") {
      read_block(statement, {"endfor"}, in_loop_ && !statement.recursive);
    }
  }

  void read_set(Statement& statement) {
    statement.expressions.push_back(expressions_.target());
    statement.kind = tokens_.take("=") ? kSet : kSetBlock;
    statement.expressions.push_back(statement.kind == kSet ? expressions_.tuple() : expressions_.block_filters(false));
    if (statement.kind == kSetBlock) read_block(statement, {"endset"}, in_loop_);
  }

  void read_filter(Statement& statement) {
    statement.kind = kFilterBlock;
    statement.expressions.push_back(expressions_.block_filters(true));
    read_block(statement, {"endfilter"}, in_loop_);
  }

  void read_with(Statement& statement) {
    statement.kind = kWith;
    while (!tokens_.at("%}")) {
      if (!statement.expressions.empty()) tokens_.expect(",");
      statement.expressions.push_back(expressions_.target());
      tokens_.expect("=");
      statement.expressions.push_back(expressions_.expression());
    }
    read_block(statement, {"endwith"}, in_loop_);
  }

  // Transformers uses this tag to find the assistant's tokens for training. It leaves the text alone.
  void read_generation(Statement& statement) {
    statement.kind = kWith;
    read_block(statement, {"endgeneration"}, false);
  }

  void read_macro(Statement& statement) {
    statement.kind = kMacro;
    statement.signature.name = tokens_.expect_name();
    read_parameters(statement.signature);
    read_macro_body(statement, "endmacro");
  }

  void read_call(Statement& statement) {
    statement.kind = kCallBlock;
    statement.signature.name = "caller";
    if (tokens_.at("(")) read_parameters(statement.signature);
    statement.expressions.push_back(expressions_.expression());
    if (statement.expressions[0].kind != Expression::Kind::kCall) fail_at(statement.line, "'call' needs a call");
    read_macro_body(statement, "endcall");
  }

  void read_parameters(Signature& signature) {
    tokens_.expect("(");
    while (!tokens_.take(")")) {
      if (!signature.parameters.empty()) tokens_.expect(",");
      Signature::Parameter parameter{.name = tokens_.expect_name()};
      if (tokens_.take("=")) {
        parameter.usual = expressions_.expression();
      } else if (!signature.parameters.empty() && signature.parameters.back().usual) {
        tokens_.fail_expecting(fmt::format("a default for '{}'", parameter.name));
      }
      signature.parameters.push_back(std::move(parameter));
    }
  }

  void read_macro_body(Statement& statement, std::string_view ending) {
    const size_t start = tokens_.position();
    read_block(statement, {ending}, false);
    Signature& signature = statement.signature;
    const auto uses = [&](std::string_view name) {
      return mentions(tokens_.since(start), name) &&
             std::ranges::count(signature.parameters, name, &Signature::Parameter::name) == 0;
    };
    signature.uses_varargs = uses("varargs");
    signature.uses_kwargs = uses("kwargs");
    signature.uses_caller = uses("caller");
  }

  TokenStream tokens_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) fail("it has {} bytes; the limit is {}", source.size(), kMaxSourceBytes);
  return Parser(source).statements({});
}

}  // namespace quern::jinja
