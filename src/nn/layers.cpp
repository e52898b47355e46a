// The layers `Linear`, `Embedding` and `Dropout`.

#include <kroton/assertion.h>
#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/nn/layers.h>
#include <kroton/products.h>

#include <cmath>

#include "nn/checks.h"

namespace kroton::nn {

Linear::Linear(Initializer& init, std::int64_t inputs, std::int64_t outputs, const LinearOptions& options,
               Location where) {
  const CallSite site(where, "Linear");
  require_positive("inputs", inputs);
  require_positive("outputs", outputs);
  const double bound = 1 / std::sqrt(inputs);
  weight = shared(init.uniform({outputs, inputs}, bound), "weight");
  if (options.bias) bias = shared(init.uniform({outputs}, bound), "bias");
}

Variable Linear::operator()(const Operand& x) const {
  const CallSite site(x, "Linear");
  require_axes(x, 1);
  require_dtype_of(weight, x);
  const Variable product = tensordot(x, weight, {x.ndim() - 1}, {1});
  return bias.defined() ? product + bias : product;
}

void Linear::list(Members& members) {
  members.add("weight", weight);
  members.add("bias", bias);
}

Embedding::Embedding(Initializer& init, std::int64_t count, std::int64_t features, Location where) {
  const CallSite site(where, "Embedding");
  require_positive("count", count);
  require_positive("features", features);
  weight = shared(init.normal({count, features}), "weight");
}

Variable Embedding::operator()(const Operand& ids) const {
  const CallSite site(ids, "Embedding");
  if (!is_integer(ids.dtype())) refuse<TypeError>("the ids {} are not integers", CallSite::describe(ids));
  // Indexing would count a negative id from the end.
  return weight[assert_that(ids, ids >= 0, "an id is negative")];
}

void Embedding::list(Members& members) { members.add("weight", weight); }

Dropout::Dropout(Initializer& init, double probability, Location where) : probability_(probability) {
  const CallSite site(where, "Dropout");
  require_below_one("the probability", probability);
  random_ = std::make_shared<RandomStreams>(init.bits());
}

Variable Dropout::operator()(const Operand& x, Phase phase) const {
  const CallSite site(x, "Dropout");
  require_float(x);
  if (phase == evaluation || probability_ == 0) return x;
  // A float32 draw is faster. But for a probability near 1, float32 would round away the digits of the small chance
  // that an element is kept.
  const Variable is_kept =
      !random_->bernoulli(shape(x), cast(probability_, probability_ <= 0.9 ? DType::Float32 : DType::Float64));
  return x * (cast(is_kept, x.dtype()) * (1 / (1 - probability_)));
}

void Dropout::list(Members& members) { members.add_stream("random_state", random_); }

}  // namespace kroton::nn
