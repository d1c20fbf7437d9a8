#include "engine/cache_file.h"

#include <algorithm>
#include <array>

#include "base/atomic_file.h"
#include "base/bits.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/mapped_file.h"

namespace quern {
namespace {

constexpr std::array<char, 8> kMagic = {'Q', 'U', 'E', 'R', 'N', 'K', 'V', '\0'};
constexpr uint32_t kVersion = 1;

// Of all that decides what the bytes of a state mean. A row of each matrix tells fine-tunes and quantisations apart.
uint64_t fingerprint(const Program& program, const Backend& backend, const Capacity& capacity) {
  Hash hash;
  hash.add(backend.state_format()).add(program.family).add(std::array{program.window, kPageTokens});
  hash.add(std::array{capacity.key_type, capacity.value_type});
  for (const NamedVector& vector : program.vectors) hash.add(vector.values);
  for (const Rope& rope : program.ropes) hash.add(rope.turns_per_position).add(std::array{rope.magnitude});
  for (const Op& op : program.ops) {
    for (const auto& tensors : {tables_of(op), matrices_of(op)}) {
      for (const Tensor& tensor : tensors) {
        hash.add(tensor.shape).add(std::span(tensor.row(tensor.rows() / 2), tensor.row_bytes()));
        tensor.release();
      }
    }
  }
  return hash.value();
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : file_(path), rest_(file_.bytes()) {}

  [[noreturn]] void fail_damaged() const { fail("{} is cut off or damaged", file_.path().string()); }

  // The bytes leave resident memory at the next call, so the file is never in it as a whole.
  std::span<const uint8_t> bytes(size_t count) {
    if (count > rest_.size()) fail_damaged();
    if (last_.size() >= kSmall) file_.release(last_);
    last_ = rest_.first(count);
    rest_ = rest_.subspan(count);
    return last_;
  }
  template <class T>
  T number() {
    return read_as<T>(bytes(sizeof(T)).data());
  }

  void check_sum() const {
    constexpr size_t kPart = 4 << 20;
    if (file_.bytes().size() < sizeof(uint64_t)) fail_damaged();
    const auto body = file_.bytes().first(file_.bytes().size() - sizeof(uint64_t));
    Hash hash;
    for (size_t at = 0; at < body.size(); at += kPart) {
      const auto part = body.subspan(at, std::min(kPart, body.size() - at));
      hash.add(part);
      file_.release(part);
    }
    if (hash.value() != read_as<uint64_t>(body.data() + body.size())) fail_damaged();
  }

 private:
  static constexpr size_t kSmall = 16 << 10;

  MappedFile file_;
  std::span<const uint8_t> rest_;
  std::span<const uint8_t> last_;
};

// The pieces that have been read, by their numbers in the file. Each is held until the end, when its states have it.
struct ReadPieces {
  explicit ReadPieces(StateStore& owner) : store(owner) {}
  ~ReadPieces() {
    for (const Pool pool : kPools) {
      for (const int32_t id : of(pool)) store.release(Piece{pool, id});
    }
  }
  ReadPieces(const ReadPieces&) = delete;
  ReadPieces& operator=(const ReadPieces&) = delete;

  std::vector<int32_t>& of(Pool pool) { return ids[static_cast<size_t>(pool)]; }

  StateStore& store;
  std::array<std::vector<int32_t>, kPools.size()> ids;
};

}  // namespace

CacheFile::CacheFile(const Program& program, const Capacity& capacity, Backend& backend, StateStore& store,
                     PrefixCache& cache)
    : context_(capacity.context),
      backend_(backend),
      store_(store),
      cache_(cache),
      fingerprint_(fingerprint(program, backend, capacity)) {}

void CacheFile::save(const std::filesystem::path& path) const {
  AtomicFile file(path);
  Hash hash;
  const auto write = [&](const auto& numbers) {
    file.write(numbers.data(), std::span(numbers).size_bytes());
    hash.add(numbers);
  };
  const auto write_number = [&](size_t number) { write(std::array{static_cast<uint32_t>(number)}); };
  const std::vector<PrefixCache::Entry> entries = cache_.list();
  write(kMagic);
  write_number(kVersion);
  write(std::array{fingerprint_});
  write_number(entries.size());

  std::array<std::map<int32_t, size_t>, kPools.size()> numbers;
  std::vector<uint8_t> bytes;
  for (const PrefixCache::Entry& entry : entries) {
    write_number(entry.shared);
    write_number(entry.tokens.size());
    write(entry.tokens);
    for (const auto [pool, id] : pieces_of(*entry.state)) {
      auto& known = numbers[static_cast<size_t>(pool)];
      const auto [number, is_new] = known.try_emplace(id, known.size());
      write_number(number->second);
      if (!is_new || store_.piece_bytes(pool) == 0) continue;
      bytes.resize(store_.piece_bytes(pool));
      backend_.save(pool, id, bytes);
      write(bytes);
    }
  }
  write(std::array{hash.value()});
  file.commit();
}

void CacheFile::load(const std::filesystem::path& path) const {
  Reader reader(path);
  if (reader.number<std::array<char, 8>>() != kMagic) fail("{} is not a saved cache", path.string());
  const auto version = reader.number<uint32_t>();
  if (version != kVersion)
    fail("{} has format version {}, but this Quern reads version {}", path.string(), version, kVersion);
  reader.check_sum();
  if (reader.number<uint64_t>() != fingerprint_)
    fail("{} was saved with another model, back end or type of cache", path.string());

  ReadPieces read(store_);
  std::vector<Token> tokens;
  for (auto entries = reader.number<uint32_t>(); entries > 0; --entries) {
    const size_t shared = reader.number<uint32_t>();
    const size_t further = reader.number<uint32_t>();
    if (shared > tokens.size() || further == 0) reader.fail_damaged();
    tokens.resize(shared);
    for (size_t i = 0; i < further; ++i) tokens.push_back(reader.number<Token>());

    SequenceState state = store_.outline(std::ssize(tokens));
    bool fits = true;
    for_each_piece(state, [&](Pool pool, int32_t& id) {
      if (!fits) return;
      std::vector<int32_t>& ids = read.of(pool);
      const size_t number = reader.number<uint32_t>();
      if (number > ids.size()) reader.fail_damaged();
      if (number == ids.size()) {
        const std::optional<int32_t> taken = store_.take(pool);
        fits = taken.has_value();
        if (!fits) return;
        ids.push_back(*taken);
        if (store_.piece_bytes(pool) > 0) backend_.restore(pool, *taken, reader.bytes(store_.piece_bytes(pool)));
      }
      id = ids[number];
    });
    if (!fits) return;
    if (state.length <= context_) cache_.keep(tokens, store_.fork(state, state.length));
  }
}

}  // namespace quern
