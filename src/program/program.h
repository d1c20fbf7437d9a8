#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/token.h"
#include "program/op_traits.h"
#include "program/rope.h"

namespace quern {

// The keys and values that one layer keeps for each token.
struct KvCache {
  int heads = 0;
  int key_width = 0;  // of one head
  int value_width = 0;
  bool windowed = false;  // a token sees only the last Program::window tokens, itself included
  // Latent attention (MLA): a head's values are the first `value_width` features of its stored keys, which are kept
  // once. StoreKv::values and its transform are then not used.
  bool values_in_keys = false;
  // If not 0, the cache is sparse: it is laid out for reading single entries, and is never windowed. Only the last of
  // every `stride` positions stores one. An Indexer's cache has values 0 wide, in its keys.
  int stride = 0;

  bool operator==(const KvCache&) const = default;
  bool is_sparse() const { return stride > 0; }
  bool stores(int position) const { return stride == 0 || (position + 1) % stride == 0; }
  // Of a sparse cache.
  int entries_up_to(int position) const { return (position + 1) / stride; }
  int position_of(int entry) const { return (entry + 1) * stride - 1; }
};

struct NamedVector {
  std::string name;
  std::vector<float> values;
};

// A multi-token prediction (MTP) head: the ops just before a program's last one, which predict the token after next
// from a token and the previous hidden state. An ordinary step runs them only as far as they write state. A draft step
// runs them all, and then the last op.
struct MtpHead {
  size_t first_op = 0;
  Value previous;  // their input, which an earlier op makes in an ordinary step
};

// A drafter from a file of its own, which reads the model's hidden states or caches. Its ops for a draft step lie just
// before the program's last one, and an ordinary step skips them. Those that keep its state up to date lie among the
// model's own.
struct TrainedDrafter {
  // It guesses a whole draft in one pass, over the last token and a mask for each guess.
  struct Block {
    int tokens = 0;  // the most, with that last token
    Token mask = 0;
  };

  size_t first_op = 0;
  std::optional<Block> block;
  // Otherwise each pass takes this and leaves the next pass's in its place. An ordinary step makes the first.
  std::optional<Value> hidden;
  bool stays_in_place = false;  // all passes of a draft have the position of the first
  std::optional<Value> logits;  // if it has a head of its own; if not, it ends by writing Program::embedding
  std::vector<Token> tokens;    // the token of each of those logits, unless that is its index
};

enum class Pooling { kMean, kFirst, kLast };

struct Program;

// How the final hidden states of a text become its embedding, or its score as an answer to a query.
struct Pooler {
  enum class Score { kNone, kLogit, kSoftmax };

  std::optional<Pooling> pooling;       // set only for an embedder or a reranker
  std::shared_ptr<const Program> head;  // takes the pooled row as its input; may be null
  bool normalizes = true;               // an embedding, to a length of 1
  Score score = Score::kNone;           // a reranker's: the head's first output, or that one's share of a softmax

  bool reranks() const { return score != Score::kNone; }
  bool embeds() const { return pooling && !reranks(); }
};

// A LoRA adapter that the ops hold.
struct LoadedAdapter {
  std::string name;
  float scale = 1;                      // for a request that gives none
  std::shared_ptr<const void> storage;  // keeps its tensors alive
};

// A model as a flat list of ops, made once at load. Its tensors point into the model file, which must outlive it.
struct Program {
  std::string family;
  int64_t trained_context = 0;
  bool context_is_fixed = false;  // later positions do not exist, as with a learned position table

  int window = 0;  // of the windowed caches; 0 if there are none
  // The vocabulary's size, if this is an encoder. Each token then sees its whole text, which must be one span, and
  // there are no logits.
  int encoder_tokens = 0;
  int whole_tile_tokens = 0;  // the most in a tile, if a step must take each one whole
  Pooler pooler;
  std::vector<LoadedAdapter> adapters;

  std::vector<Op> ops;               // the last one makes `logits` from `embedding` and does nothing else
  std::vector<size_t> layer_starts;  // the index of each layer's first op, counting from the model's first layer
  Value embedding;                   // the final hidden state
  Value logits;
  std::optional<MtpHead> mtp_head;  // at most one of these two
  std::optional<TrainedDrafter> drafter;
  std::optional<Value> input;  // only in the second half of a cut program; Step::inputs supplies its rows

  std::vector<int> buffer_widths;
  std::vector<NamedVector> vectors;
  std::vector<Rope> ropes;
  std::vector<KvCache> caches;

  bool is_encoder() const { return encoder_tokens > 0; }
  int vocabulary() const { return is_encoder() ? encoder_tokens : logits.width; }
  int embedding_width() const { return pooler.head && !pooler.reranks() ? pooler.head->logits.width : embedding.width; }
  bool can_draft() const { return mtp_head || drafter; }
  const float* vector(VectorId id) const { return id ? vectors[*id].values.data() : nullptr; }

  Value add_value(int width) {
    buffer_widths.push_back(width);
    return {static_cast<int>(buffer_widths.size()) - 1, width};
  }
};

// Whether sequences have state that each token overwrites, and so cannot be truncated to an earlier position.
bool is_recurrent(const Program& program);

// The index just past the last op that writes sequence state in an ordinary step. Later ops run only on the tokens
// whose logits are wanted, so a prompt skips most of the last layer.
size_t first_stateless_op(const Program& program);

// The hidden state that an ordinary step hands to the program's MTP head or drafter, if that takes one.
std::optional<Value> hidden_for_drafts(const Program& program);

// The name of a tensor that holds NaN or infinity. Reads every weight, so it is for explaining a failure.
std::optional<std::string> find_broken_tensor(const Program& program);

}  // namespace quern
