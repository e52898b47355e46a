#pragma once

#include <kroton/tensor_files.h>

#include <nlohmann/json.hpp>
#include <random>
#include <vector>

namespace kroton::fuzz {

/// A saved function, open to changes that keep it well-formed. Changes to its bytes seldom get past the JSON.
/// It is saved again without a checksum, so that the change, and later ones to its bytes, reach the loader.
class SavedGraph {
 public:
  explicit SavedGraph(const std::filesystem::path& file);

  /// Small ones that fit the inputs' types.
  std::vector<Tensor> arguments() const;

  /// Changes one op, number, flag, list, text or tensor.
  void mutate(std::mt19937& random);
  void save(const std::filesystem::path& file);

 private:
  TensorFile content_;
  nlohmann::json graph_;
};

}  // namespace kroton::fuzz
