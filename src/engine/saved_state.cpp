#include "engine/saved_state.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/bits.h"
#include "base/error.h"

namespace quern {
namespace {

struct Header {
  std::array<char, 8> magic = {'Q', 'U', 'E', 'R', 'N', 'S', 'T', '1'};
  uint64_t fingerprint = 0;
  int64_t tokens = 0;
};
constexpr size_t kChecksumBytes = sizeof(uint64_t);

// Tells accidents apart; it is no defence against forgery.
class Hash {
 public:
  template <class Numbers>
  Hash& add(const Numbers& numbers) {
    const auto bytes = std::as_bytes(std::span(numbers));
    size_t at = 0;
    for (; at + sizeof(uint64_t) <= bytes.size(); at += sizeof(uint64_t)) mix(read_as<uint64_t>(&bytes[at]));
    for (; at < bytes.size(); ++at) mix(std::to_integer<uint64_t>(bytes[at]));
    mix(bytes.size());
    return *this;
  }
  uint64_t value() const { return value_; }

 private:
  void mix(uint64_t word) { value_ = std::rotl((value_ ^ word) * 0x9E3779B97F4A7C15, 29); }

  uint64_t value_ = 0;
};

// Of all that decides what the bytes of a state mean. One row of each matrix is enough to tell fine-tunes and
// quantisations apart.
uint64_t fingerprint(const Program& program, const Backend& backend, const Capacity& capacity) {
  Hash hash;
  hash.add(backend.description()).add(program.family).add(std::array{program.window, kPageTokens});
  hash.add(std::array{capacity.key_type, capacity.value_type});
  for (const NamedVector& vector : program.vectors) hash.add(vector.values);
  for (const Rope& rope : program.ropes) hash.add(rope.turns_per_position).add(std::array{rope.magnitude});
  for (const Op& op : program.ops) {
    const std::vector<Tensor> matrices = matrices_of(op);
    if (!matrices.empty()) hash.add(std::span(matrices[0].data, matrices[0].row_bytes()));
  }
  return hash.value();
}

}  // namespace

StateCodec::StateCodec(const Program& program, Backend& backend, const Capacity& capacity)
    : backend_(backend),
      context_(capacity.context),
      need_(backend.memory_need(program, capacity)),
      fingerprint_(fingerprint(program, backend, capacity)) {}

size_t StateCodec::bytes_of(Pool pool) const {
  return pool == Pool::kPages ? need_.page : pool == Pool::kWindowPages ? need_.window_page : need_.slot;
}

size_t StateCodec::bytes_of(const SequenceState& state) const {
  size_t bytes = sizeof(Header) + sizeof(Token) * state.length + kChecksumBytes;
  for (const Piece piece : pieces_of(state)) bytes += bytes_of(piece.pool);
  return bytes;
}

std::vector<uint8_t> StateCodec::save(std::span<const Token> tokens, const SequenceState& state) const {
  std::vector<uint8_t> bytes(bytes_of(state));
  write_as(bytes.data(), Header{.fingerprint = fingerprint_, .tokens = state.length});
  uint8_t* at = bytes.data() + sizeof(Header);
  at = std::copy_n(reinterpret_cast<const uint8_t*>(tokens.data()), sizeof(Token) * state.length, at);
  for (const Piece piece : pieces_of(state)) {
    if (bytes_of(piece.pool) > 0) backend_.save(piece.pool, piece.id, {at, bytes_of(piece.pool)});
    at += bytes_of(piece.pool);
  }
  write_as(at, Hash().add(std::span(bytes.data(), at)).value());
  return bytes;
}

std::vector<Token> StateCodec::check(std::span<const uint8_t> bytes) const {
  if (bytes.size() < sizeof(Header) + kChecksumBytes || read_as<Header>(bytes.data()).magic != Header().magic) {
    fail("these bytes are not a saved state");
  }
  const auto header = read_as<Header>(bytes.data());
  const auto body = bytes.first(bytes.size() - kChecksumBytes);
  if (Hash().add(body).value() != read_as<uint64_t>(&bytes[body.size()]) ||
      static_cast<uint64_t>(header.tokens) > (body.size() - sizeof(Header)) / sizeof(Token)) {
    fail("the saved state is cut off or damaged");
  }
  if (header.fingerprint != fingerprint_) fail("the state was saved with another model, back end or type of cache");
  if (header.tokens > context_)
    fail("the saved state has {} tokens, but the context holds {}", header.tokens, context_);
  std::vector<Token> tokens(header.tokens);
  std::copy_n(&bytes[sizeof(Header)], sizeof(Token) * tokens.size(), reinterpret_cast<uint8_t*>(tokens.data()));
  return tokens;
}

bool StateCodec::restore(std::span<const uint8_t> bytes, const SequenceState& state) const {
  if (bytes.size() != bytes_of(state)) return false;
  const uint8_t* at = bytes.data() + sizeof(Header) + sizeof(Token) * state.length;
  for (const Piece piece : pieces_of(state)) {
    if (bytes_of(piece.pool) > 0) backend_.restore(piece.pool, piece.id, {at, bytes_of(piece.pool)});
    at += bytes_of(piece.pool);
  }
  return true;
}

}  // namespace quern
