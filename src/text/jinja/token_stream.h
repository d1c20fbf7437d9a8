#pragma once

#include <algorithm>
#include <span>

#include "base/error.h"
#include "text/jinja/lexer.h"

namespace quern::jinja {

// The parsers' position among the tokens. Keywords, signs and delimiters are asked for by their spelling.
class TokenStream {
 public:
  explicit TokenStream(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }
  int line() const { return peek().line; }
  bool at(Token::Kind kind) const { return peek().kind == kind; }
  bool at(std::string_view spelling) const { return peek().spelling == spelling; }

  const Token& next() { return at(Token::Kind::kEnd) ? peek() : tokens_[position_++]; }

  bool take(std::string_view spelling) {
    if (!at(spelling)) return false;
    next();
    return true;
  }

  void expect(std::string_view spelling) {
    if (!take(spelling)) fail_expecting(fmt::format("'{}'", spelling));
  }

  const std::string& expect_name() {
    if (!at(Token::Kind::kName)) fail_expecting("a name");
    return next().spelling;
  }

  [[noreturn]] void fail_expecting(std::string_view wanted) const {
    fail_at(line(), fmt::format("expected {}, but found '{}'", wanted, peek().spelling));
  }

  size_t position() const { return position_; }
  std::span<const Token> since(size_t start) const { return std::span(tokens_).subspan(start, position_ - start); }

  // One level of the parsers' recursion.
  class Nesting {
   public:
    explicit Nesting(TokenStream& stream) : depth_(stream.depth_) {
      if (++depth_ > kMaxSyntaxDepth) {
        fail_at(stream.line(), fmt::format("nesting is deeper than the limit of {}", kMaxSyntaxDepth));
      }
    }
    ~Nesting() { --depth_; }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;

   private:
    int& depth_;
  };

 private:
  std::vector<Token> tokens_;
  size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace quern::jinja
