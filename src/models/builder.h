#pragma once

#include <initializer_list>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/reader.h"
#include "models/keys.h"
#include "models/rotations.h"
#include "program/program.h"

namespace quern::models {

// Binds a file's tensors, each checked for shape and type, and appends ops to a Program. It is a small handle: `layer`
// gives another one on the same program, whose tensor names are those of one layer.
class Builder {
 public:
  // `vocabulary` is for a file that has no embedding table.
  Builder(const gguf::File& file, const Keys& keys, Program& program, std::optional<float> default_epsilon,
          std::optional<int> vocabulary = {});

  const Keys& keys() const { return *keys_; }
  Program& program() const { return *program_; }
  int layers() const { return layers_; }
  int width() const { return width_; }
  int vocabulary() const { return vocabulary_; }
  float epsilon() const { return epsilon_; }

  Builder layer(int index) const;
  // The builder of the model as a whole.
  Builder model() const { return layer(-1); }
  // One that appends to another program.
  Builder into(Program& other) const;
  // One whose tensors' names have this before them, even before a layer's own prefix.
  Builder within(std::string prefix) const;
  int index() const { return index_; }
  // This layer's value of a key that may hold one for each layer.
  int size(std::string_view key, Range range, std::optional<int> fallback = {}) const;

  // These take a tensor's whole name, such as `ssm_dt.bias`.
  bool has(std::string_view name) const;
  Tensor tensor(std::string_view name, const Shape& shape) const;
  // Sizes of 1 are ignored, since converters differ in where they keep them.
  std::vector<float> floats(std::string_view name, std::initializer_list<int64_t> sizes) const;
  // The same from a tensor of I32 numbers, each from 0 up to `end` - 1.
  std::vector<float> indices(std::string_view name, const Shape& shape, int end) const;
  VectorId vector(std::string_view name, int size) const;
  VectorId vector_if_present(std::string_view name, int size) const;
  // A tensor of one finite number; 1 if there is none.
  float scalar(std::string_view name) const;
  // Holds numbers that were made from the tensor `name`.
  VectorId add_vector(std::string_view name, std::vector<float> values) const;

  // Whether the tensor has been read or ignored.
  bool has_used(const Tensor& tensor) const { return used_->contains(&tensor); }
  const Rotations& rotations() const { return *rotations_; }
  // What an op must do to the matrix's input, if the file holds it rotated.
  std::optional<Rotation> rotation(const Tensor& matrix) const { return rotations_->take(matrix, *keys_, *program_); }

  // These take a name without `.weight`.
  Tensor matrix(std::string_view name, int columns, int rows) const;
  // A row for each token, without the rows of padding that the key `vocab_size_unpadded` tells of.
  Tensor token_matrix(std::string_view name, int columns) const;
  // With any number of rows.
  Tensor table(std::string_view name, int columns) const;
  // For a matrix whose size no key states reliably.
  int rows(std::string_view name) const;
  // With the matrix's `.scale` and `.bias`, if the file has them.
  Product product(std::string_view name, int columns, int rows, Activation activation = {}) const;
  Norm rms_norm(std::string_view name, int width) const;
  Norm rms_norm(std::string_view name) const { return rms_norm(name, width_); }
  Norm layer_norm(std::string_view name) const;

  // Accepts a matrix or norm that some files hold although the model does not use it.
  void ignore(std::string_view name) const;

  struct Part {
    std::string_view name;
    int rows;
  };
  // A product for each part. The file may hold them apart, or one below the other in the matrix `whole`.
  std::vector<Product> stacked(std::string_view whole, int columns, std::initializer_list<Part> parts) const;
  // Some of the outputs of a product.
  Product rows_of(const Product& whole, int first, int count) const;
  // The product with its outputs times `factor`, ahead of the activation.
  Product scaled(Product product, float factor) const;

  Value value(int width) const { return program_->add_value(width); }
  // The first op that is added through a layer's builder starts that layer.
  void add(Op op) const;

  // Gives `linear` one more output, which holds its numbers once `linear` has been added.
  Value project(Linear& linear, Product product) const;
  Value project(Linear& linear, std::string_view name, int rows) const;
  // Ops of one projection: name(norm(in)), and sum += name(in).
  Value linear(Value in, std::optional<Norm> norm, std::string_view name, int rows) const;
  void add_linear(Value in, std::string_view name, Value sum) const;

 private:
  std::string whole_name(std::string_view name) const;
  const Tensor& find_any_type(std::string_view name) const;
  const Tensor& find(std::string_view name) const;
  int read_vocabulary() const;

  const gguf::File* file_;
  const Keys* keys_;
  Program* program_;
  std::shared_ptr<std::set<const Tensor*>> used_ = std::make_shared<std::set<const Tensor*>>();
  std::shared_ptr<Rotations> rotations_;
  std::string prefix_;
  int index_ = -1;  // of the layer; -1 for the model as a whole
  int layers_;
  int width_;
  int token_rows_;  // with any padding
  int vocabulary_;
  float epsilon_;
};

}  // namespace quern::models
