#pragma once

// A residual network that predicts the next move and the result.

#include <kroton/nn.h>

#include <filesystem>
#include <span>
#include <vector>

namespace gomoku {

namespace kr = kroton;
namespace nn = kroton::nn;

/// A convolution that keeps the board's size, then batch norm.
struct Unit : nn::Module {
  Unit(nn::Initializer& init, int inputs, int outputs, int kernel);

  kr::Variable operator()(const kr::Operand& x, nn::Phase phase) const { return norm(conv(x), phase); }
  void list(nn::Members& members) override;

  nn::Conv2d conv;
  nn::BatchNorm norm;
};

struct Block : nn::Module {
  explicit Block(nn::Initializer& init);

  kr::Variable operator()(const kr::Operand& x, nn::Phase phase) const;
  void list(nn::Members& members) override;

  Unit first;
  Unit second;
};

struct Prediction {
  /// The logit of each point.
  kr::Variable policy;
  /// The result for the mover, from -1 to 1.
  kr::Variable value;
};

struct Network : nn::Module {
  explicit Network(nn::Initializer& init);

  Prediction operator()(const kr::Operand& boards, nn::Phase phase) const;
  /// In the order of the RESN file.
  void list(nn::Members& members) override;

  Unit stem;
  std::vector<Block> blocks;
  Unit policy;
  Unit value;
  nn::Linear value_sum;
};

/// From one position's planes to the probability of each move, and the value.
kr::Function evaluation_of(const Network& network);

/// Little-endian: a magic number and the counts of planes and blocks as uint32, then all of the state as float32.
void write_resn(const Network& network, const std::filesystem::path& file);
/// Sets the state from the floats of such a file.
void set_state(const Network& network, std::span<const float> values);

}  // namespace gomoku
