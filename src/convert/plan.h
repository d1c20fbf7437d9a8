#pragma once

#include <set>
#include <string>
#include <vector>

#include "convert/stream.h"

namespace quern::convert {

// How a tensor changes on its way into the GGUF file.
struct Transform {
  bool transposed = false;  // stored as [inputs, outputs]
  Order outputs;
  Order inputs;
  float plus = 0;  // added to a vector
  bool keep_f32 = false;
};

// The keys and tensors of the GGUF file to be. A family fills it in; no matrix is read until the file is written.
class Plan {
 public:
  using StoredShape = std::vector<int64_t>;  // slowest index first; sizes of 1 do not count

  // `type` is the main one of the file. If it is quantized, the matrices are planned as floats for a Quantizer to
  // round.
  Plan(const Safetensors& weights, std::string architecture, WeightType type);

  // For a model_type that GGUF splits in two. No key may have been set yet.
  void rename_architecture(std::string architecture);

  // These put the architecture's name before the key.
  void set(std::string_view key, gguf::Value value);
  void set_count(std::string_view key, int64_t count) { set(key, static_cast<uint32_t>(count)); }
  // Of a key that has been set.
  int64_t count(std::string_view key) const;
  bool is_encoder() const;

  // How the stored names of the language model's tensors start.
  const std::string& model() const { return model_; }
  bool has(const std::string& source) const { return weights_.find(source) != nullptr; }
  bool has(const std::string& source, const StoredShape& shape) const {
    return has(source) && require(source).shape == shape;
  }

  // Each fails unless the checkpoint has a tensor `source` of that size.
  void add_vector(const std::string& name, const std::string& source, int64_t size, const Transform& transform = {});
  void add_matrix(const std::string& name, const std::string& source, int64_t inputs, int64_t outputs,
                  const Transform& transform = {});
  // NAME.weight from SOURCE.weight, and likewise the bias.
  void add_linear(const std::string& name, const std::string& source, int64_t inputs, int64_t outputs,
                  bool bias = false, const Transform& transform = {});
  // The token embeddings, and the output matrix unless it is the same.
  void add_embeddings(const std::string& source, int64_t width, int64_t vocabulary, bool tied);
  // One tensor from the matrices SOURCE.weight_packed and their SOURCE.weight_scale, with no rounding.
  void add_mxfp4_stack(const std::string& name, const std::vector<std::string>& sources, int64_t inputs,
                       int64_t outputs);
  // The same from SOURCE_blocks and SOURCE_scales, which hold `parts` times as many rows as `shape`. This takes
  // every `parts`th row from `part` on.
  void add_mxfp4_rows(const std::string& name, const std::string& source, const Shape& shape, int part, int parts);
  // Rows of the matrix `source`, which has `stored_rows`.
  void add_rows(const std::string& name, const std::string& source, int64_t inputs, int64_t stored_rows, int64_t rows,
                Order order);

  // For tensors that are cut up, joined or computed.
  const StoredTensor& take(const std::string& source, const StoredShape& shape);
  std::vector<float> read_vector(const std::string& source, int64_t size, const Order& order = {});
  // The first `size` values of a vector that may be padded.
  std::vector<float> read_start(const std::string& source, int64_t size);
  std::vector<int64_t> read_integers(const std::string& source, int64_t size);
  // One matrix from the rows of several, one below the other. Each may have any number.
  void add_table(const std::string& name, const std::vector<std::string>& sources, int64_t columns);
  // One tensor from matrices of one size.
  void add_stack(const std::string& name, std::vector<Slice> slices, const Transform& transform = {});
  void add_values(const std::string& name, std::vector<float> values);
  // One number, which may be infinite.
  void add_bound(const std::string& name, const std::string& source);
  // Gives the tensor added last another shape with the same number of weights.
  void reshape_last(const Shape& shape) { tensors_.back().shape = shape; }

  // Makes the stored tensors with this start the ones that must be used, in place of the language model's.
  void account_for(std::string_view start);
  // Mark stored tensors as ones that the model has no use for.
  void ignore_starting(std::string_view start);
  void ignore_ending(std::string_view end);

  gguf::Metadata& metadata() { return metadata_; }
  const std::vector<gguf::PlannedTensor>& tensors() const { return tensors_; }
  int64_t vocabulary() const { return vocabulary_; }
  const std::set<std::string>& unused() const { return unused_; }

 private:
  const StoredTensor& require(const std::string& source) const;
  void claim(const StoredTensor& stored, const StoredShape& shape);
  const StoredTensor& take_raw(const std::string& source, const StoredShape& shape, std::string_view dtype, int bytes);
  const StoredTensor& take_bytes(const std::string& source, const StoredShape& shape) {
    return take_raw(source, shape, "U8", 1);
  }
  WeightType matrix_type(const std::string& name, const Shape& shape, const Transform& transform) const;

  const Safetensors& weights_;
  std::string architecture_;
  WeightType type_;
  std::string model_;
  gguf::Metadata metadata_;
  std::vector<gguf::PlannedTensor> tensors_;
  std::set<std::string> unused_;
  int64_t vocabulary_ = 0;
};

}  // namespace quern::convert
