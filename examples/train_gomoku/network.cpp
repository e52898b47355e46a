#include "train_gomoku/network.h"

#include <kroton/kroton.h>

#include <array>
#include <fstream>
#include <stdexcept>

#include "gomoku/resn_header.h"
#include "train_gomoku/positions.h"

namespace gomoku {
namespace {

constexpr int filters = 64;

}  // namespace

Unit::Unit(nn::Initializer& init, int inputs, int outputs, int kernel)
    : conv(init, inputs, outputs, kernel, {.padding = kernel / 2}), norm(init, outputs) {}

void Unit::list(nn::Members& members) {
  members.add("conv", conv);
  members.add("norm", norm);
}

Block::Block(nn::Initializer& init) : first(init, filters, filters, 3), second(init, filters, filters, 3) {}

kr::Variable Block::operator()(const kr::Operand& x, nn::Phase phase) const {
  return nn::relu(x + second(nn::relu(first(x, phase)), phase));
}

void Block::list(nn::Members& members) {
  members.add("first", first);
  members.add("second", second);
}

Network::Network(nn::Initializer& init)
    : stem(init, plane_count, filters, 3),
      policy(init, filters, 1, 1),
      value(init, filters, 1, 1),
      value_sum(init, point_count, 1) {
  for (int i = 0; i < block_count; ++i) blocks.emplace_back(init);
}

Prediction Network::operator()(const kr::Operand& boards, nn::Phase phase) const {
  kr::Variable x = nn::relu(stem(boards, phase));
  for (const Block& block : blocks) x = block(x, phase);
  const auto points = [&](const Unit& head) { return nn::flatten_each(nn::relu(head(x, phase))); };
  return {points(policy), kr::tanh(kr::squeeze(value_sum(points(value)), 1))};
}

void Network::list(nn::Members& members) {
  members.add("stem", stem);
  members.add("blocks", blocks);
  members.add("policy", policy);
  members.add("value", value);
  members.add("value_sum", value_sum);
}

kr::Function evaluation_of(const Network& network) {
  const auto board = kr::input({kr::DType::Float32, {1, plane_count, board_size, board_size}}, "board");
  const Prediction prediction = network(board, nn::evaluation);
  return kr::function({board}, {kr::softmax(prediction.policy).named("policy"), prediction.value.named("value")});
}

void set_state(const Network& network, std::span<const float> values) {
  for (const kr::Named& named : network.state()) {
    const kr::Tensor old = named.variable.get_value();
    if (std::ssize(values) < old.size()) throw std::invalid_argument("there are too few values for " + named.name);
    named.variable.set_value(kr::Tensor::view(values.data(), old.shape()));
    values = values.subspan(old.size());
  }
}

void write_resn(const Network& network, const std::filesystem::path& file) {
  namespace fs = std::filesystem;
  // Writing beside the file and renaming keeps the old network whole through a crash or a full disk.
  // A rename would replace a device or a link, so those are written directly.
  const fs::file_status status = fs::symlink_status(file);
  const bool is_replaced = !fs::exists(status) || fs::is_regular_file(status);
  const fs::path written = is_replaced ? fs::path(file).concat(".partial") : file;
  std::ofstream out(written, std::ios::binary);
  const auto write = [&](const auto& numbers) {
    out.write(reinterpret_cast<const char*>(numbers.data()), std::ssize(std::as_bytes(std::span(numbers))));
  };
  write(std::array{ResnHeader{.planes = plane_count, .blocks = block_count}});
  for (const kr::Named& named : network.state()) write(named.variable.get_value().to_vector<float>());
  out.close();
  std::error_code error;
  if (out && is_replaced) fs::rename(written, file, error);
  if (out && !error) return;
  if (is_replaced) fs::remove(written, error);
  throw std::runtime_error("cannot write " + file.string());
}

}  // namespace gomoku
