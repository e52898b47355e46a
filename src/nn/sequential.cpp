// `Sequential`, and the errors of its layers.

#include <kroton/nn/sequential.h>

#include "nn/checks.h"

namespace kroton::nn {

void Layer::throw_empty(Location where) {
  const CallSite site(where, "Sequential");
  refuse<ValueError>("a layer is an empty function");
}

void Layer::throw_no_phase(Location where) {
  const CallSite site(where, "Sequential");
  refuse<TypeError>("a layer differs between training and evaluation; pass nn::training or nn::evaluation");
}

void Layer::throw_other_type(Location where) {
  const CallSite site(where, "as");
  refuse<TypeError>("the layer is of another type");
}

// This opens no `CallSite`, so that an error names the layer at fault.
Variable Sequential::operator()(const Operand& x, std::optional<Phase> phase) const {
  Variable result = x;
  for (const Layer& layer : layers_) result = layer(Operand(result, x.where()), phase);
  return result;
}

void Sequential::list(Members& members) {
  for (std::size_t i = 0; i < layers_.size(); ++i) members.add(std::to_string(i), layers_[i]);
}

const Layer& Sequential::operator[](std::size_t position) const {
  if (position >= size()) refuse<IndexError>("a Sequential of {} layers has no layer {}", size(), position);
  return layers_[position];
}

}  // namespace kroton::nn
