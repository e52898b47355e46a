#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "gomoku_engine/board.h"

struct gomoku_network_prepared;  // NOLINT(readability-identifier-naming): the export's name.

namespace gomoku::engine {

struct Evaluation {
  /// The probability of each move.
  Scores policy;
  /// The result for the mover, from -1 to 1.
  float value;
};

/// The exported network, with the weights of a RESN file.
class Evaluator {
 public:
  /// Throws `std::runtime_error` with "FILE: CAUSE".
  explicit Evaluator(const std::filesystem::path& file);

  Evaluation operator()(const Planes& planes);

 private:
  std::shared_ptr<gomoku_network_prepared> prepared_;
  std::vector<unsigned char> workspace_;
};

}  // namespace gomoku::engine
