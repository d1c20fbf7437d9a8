#include "engine/cache_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <fstream>

#include "base/bits.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/os/atomic_file.h"
#include "base/os/mapped_file.h"

namespace quern {
namespace {

constexpr std::array<char, 8> kMagic = {'Q', 'U', 'E', 'R', 'N', 'K', 'V', '\0'};
constexpr uint32_t kVersion = 2;
// Reading more would hold up a shutdown for too long. A larger model's cache is tied to its very files.
constexpr int64_t kMaxHashedBytes = int64_t{16} << 30;
constexpr uint64_t kNotHashed = 0;

// The checksum and fingerprint of version 1 files, so it must not change. Only the last run of bytes that is added
// to a checksum may have a size that is not a multiple of 4.
class Version1Hash {
 public:
  template <class Numbers>
  Version1Hash& add(const Numbers& numbers) {
    const auto bytes = std::as_bytes(std::span(numbers));
    size_t at = 0;
    for (; at + sizeof(uint32_t) <= bytes.size(); at += sizeof(uint32_t)) mix(read_as<uint32_t>(&bytes[at]));
    for (; at < bytes.size(); ++at) mix(std::to_integer<uint32_t>(bytes[at]));
    return *this;
  }
  uint64_t value() const { return value_; }

 private:
  void mix(uint32_t word) { value_ = std::rotl((value_ ^ word) * 0x9E3779B97F4A7C15, 29); }

  uint64_t value_ = 1;
};

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : file_(path), rest_(file_.bytes()) {}

  [[noreturn]] void fail_damaged() const { fail("{} is cut off or damaged", file_.path().string()); }

  // Earlier bytes leave resident memory as it goes, so the file is never in it as a whole.
  std::span<const uint8_t> bytes(size_t count) {
    if (count > rest_.size()) fail_damaged();
    if (const size_t done = file_.bytes().size() - rest_.size(); done >= released_ + kPart) {
      // The system maps the neighbours of a page that is read, which may have brought some back.
      const size_t first = released_ - std::min(released_, kPart);
      file_.release(file_.bytes().subspan(first, done - first));
      released_ = done;
    }
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }
  template <class T>
  T number() {
    return read_as<T>(bytes(sizeof(T)).data());
  }

  template <class Checksum>
  void check_sum() const {
    if (file_.bytes().size() < sizeof(uint64_t)) fail_damaged();
    const auto body = file_.bytes().first(file_.bytes().size() - sizeof(uint64_t));
    Checksum hash;
    for (size_t at = 0; at < body.size(); at += kPart) {
      const auto part = body.subspan(at, std::min(kPart, body.size() - at));
      hash.add(part);
      file_.release(part);
    }
    if (hash.value() != read_as<uint64_t>(body.data() + body.size())) fail_damaged();
  }

 private:
  static constexpr size_t kPart = 4 << 20;

  MappedFile file_;
  std::span<const uint8_t> rest_;
  size_t released_ = 0;
};

// The state blocks that have been read, by their numbers in the file. Each is held until the end, when its states have
// it.
struct ReadBlocks {
  explicit ReadBlocks(StateStore& owner) : store(owner) {}
  ~ReadBlocks() {
    for (const Pool pool : kPools) {
      for (const int32_t id : of(pool)) store.release(StateBlock{pool, id});
    }
  }
  ReadBlocks(const ReadBlocks&) = delete;
  ReadBlocks& operator=(const ReadBlocks&) = delete;

  std::vector<int32_t>& of(Pool pool) { return ids[static_cast<size_t>(pool)]; }

  StateStore& store;
  std::array<std::vector<int32_t>, kPools.size()> ids;
};

}  // namespace

bool is_cache_file(const std::filesystem::path& path) {
  std::array<char, kMagic.size()> start = {};
  return std::ifstream(path, std::ios::binary).read(start.data(), start.size()) && start == kMagic;
}

CacheFile::CacheFile(const Program& program, const WeightFiles& files, const Capacity& capacity, Backend& backend,
                     StateStore& store, PrefixCache& cache)
    : program_(program), files_(files), capacity_(capacity), backend_(backend), store_(store), cache_(cache) {}

// Hashes the state's layout and the middle row of each tensor. This is all of version 1's fingerprint, so what it adds
// must not change.
template <class SomeHash>
uint64_t CacheFile::layout_and_rows() const {
  files_.check_unchanged();
  SomeHash hash;
  hash.add(backend_.state_format()).add(program_.family).add(std::array{program_.window, kPageTokens});
  hash.add(std::array{capacity_.key_type, capacity_.value_type});
  for (const NamedVector& vector : program_.vectors) hash.add(vector.values);
  for (const Rope& rope : program_.ropes) hash.add(rope.turns_per_position).add(std::array{rope.magnitude});
  for (const Op& op : program_.ops) {
    for (const Tensor& tensor : weights_of(op)) {
      hash.add(tensor.shape).add(std::span(tensor.row(tensor.rows() / 2), tensor.row_bytes()));
      tensor.release();
    }
  }
  files_.check_unchanged();
  return hash.value();
}

uint64_t CacheFile::fingerprint() {
  files_.check_unchanged();
  if (!fingerprint_) fingerprint_ = Hash().add(std::array{layout_and_rows<Hash>(), settings_hash(program_)}).value();
  return *fingerprint_;
}

uint64_t CacheFile::weights_hash() {
  if (weights_hash_) return *weights_hash_;
  const uint64_t hash = files_.weight_bytes() <= kMaxHashedBytes ? files_.weights_hash() : kNotHashed;
  files_.check_unchanged();
  return weights_hash_.emplace(hash);
}

// The weights are read only if the model's files are not those that the cache was saved with.
bool CacheFile::has_weights(uint64_t saved_stamp, uint64_t saved_hash) {
  if (saved_stamp != stamp()) return saved_hash != kNotHashed && saved_hash == weights_hash();
  weights_hash_ = saved_hash;
  return true;
}

void CacheFile::save(const std::filesystem::path& path) {
  const std::array identity = {fingerprint(), stamp(), weights_hash()};
  AtomicFile file(path);
  file.make_private();
  Hash hash;
  const auto write = [&](const auto& numbers) {
    file.write(numbers.data(), std::span(numbers).size_bytes());
    hash.add(numbers);
  };
  const auto write_number = [&](size_t number) { write(std::array{static_cast<uint32_t>(number)}); };
  const std::vector<PrefixCache::Entry> entries = cache_.list();
  write(kMagic);
  write_number(kVersion);
  write(identity);
  write_number(entries.size());

  std::array<std::map<int32_t, size_t>, kPools.size()> numbers;
  std::vector<uint8_t> bytes;
  for (const PrefixCache::Entry& entry : entries) {
    write(entry.owner);
    write_number(entry.shared);
    write_number(entry.tokens.size());
    write(entry.tokens);
    for (const auto [pool, id] : state_blocks_of(*entry.state)) {
      auto& known = numbers[static_cast<size_t>(pool)];
      const auto [number, is_new] = known.try_emplace(id, known.size());
      write_number(number->second);
      if (!is_new || store_.state_block_bytes(pool) == 0) continue;
      bytes.resize(store_.state_block_bytes(pool));
      backend_.save(pool, id, bytes);
      write(bytes);
    }
  }
  write(std::array{hash.value()});
  file.commit();
}

void CacheFile::load(const std::filesystem::path& path) {
  Reader reader(path);
  if (reader.number<std::array<char, 8>>() != kMagic) fail("{} is not a saved cache", path.string());
  const auto version = reader.number<uint32_t>();
  if (version < 1 || version > kVersion)
    fail("{} has format version {}, but this Quern reads versions up to {}", path.string(), version, kVersion);
  version == 1 ? reader.check_sum<Version1Hash>() : reader.check_sum<Hash>();
  if (reader.number<uint64_t>() != (version == 1 ? layout_and_rows<Version1Hash>() : fingerprint()))
    fail("{} was saved with another model, back end or type of cache", path.string());
  if (version > 1) {
    const auto [saved_stamp, saved_hash] = reader.number<std::array<uint64_t, 2>>();
    if (!has_weights(saved_stamp, saved_hash)) fail("{} was saved with another model's weights", path.string());
  }

  ReadBlocks read(store_);
  std::vector<Token> tokens;
  for (auto entries = reader.number<uint32_t>(); entries > 0; --entries) {
    const Owner owner = version == 1 ? Owner() : reader.number<Owner>();
    const size_t shared = reader.number<uint32_t>();
    const size_t further = reader.number<uint32_t>();
    if (shared > tokens.size() || further == 0) reader.fail_damaged();
    tokens.resize(shared);
    for (size_t i = 0; i < further; ++i) tokens.push_back(reader.number<Token>());

    SequenceState state = store_.outline(std::ssize(tokens));
    bool fits = true;
    for_each_state_block(state, [&](Pool pool, int32_t& id) {
      if (!fits) return;
      std::vector<int32_t>& ids = read.of(pool);
      const size_t number = reader.number<uint32_t>();
      if (number > ids.size()) reader.fail_damaged();
      if (number == ids.size()) {
        const std::optional<int32_t> taken = store_.take(pool);
        fits = taken.has_value();
        if (!fits) return;
        ids.push_back(*taken);
        for (const BlockRun& run : store_.trim({})) backend_.discard(run.pool, run.first, run.end);
        if (store_.state_block_bytes(pool) > 0)
          backend_.restore(pool, *taken, reader.bytes(store_.state_block_bytes(pool)));
      }
      id = ids[number];
    });
    if (!fits) return;
    if (state.length <= capacity_.context) cache_.keep(owner, tokens, store_.fork(state, state.length));
  }
}

}  // namespace quern
