// Which random draws the members of a batch share.

#include <kroton/nn.h>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

using V = const Variable&;

constexpr std::int64_t members = 2000;

/// The results for a batch of equal members.
std::vector<double> for_equal_members(V y, V x, const Tensor& member, const VectorizeOptions& options = {}) {
  Extents extents = member.shape();
  extents.insert(extents.begin(), members);
  return vectorize(cast(y, DType::Float64), {{x, broadcast_to(member, extents)}}, options).eval().to_vector<double>();
}

double average(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

TEST_CASE("A draw that depends on a mapped variable, by value or by shape, is each member's own") {
  IN_EVERY_MODE();
  RandomStreams random(1);
  nn::Initializer init(1);
  const Variable x = dvector("x"), bound = cast(x[0] * 4, DType::Int64);
  const auto by_state = [&](const ScanStep& at) {
    return StepResults{.next = x[0], .collect = random.bernoulli({}, at.states[0])};
  };
  // Each is 0 or 1 with equal odds.
  const Variables coins{
      random.uniform(shape(x))[0] < 0.5,
      random.normal(shape(x))[1] < 0,
      random.bernoulli({}, x[0]),
      random.integers({}, 0, bound),
      random.categorical(x),
      random.permutation(size(x))[0],
      nn::Dropout(init, 0.5)(x, nn::training)[0],
      ifelse(x[0] > 0, random.bernoulli({}, x[0]), false),
      scan({.states = {0.0}, .steps = 2}, by_state).collected[0][1],
  };
  for (const Variable& coin : coins)
    CHECK_THAT(average(for_equal_members(coin, x, doubles({0.5, 0.5}))), WithinAbs(0.5, 0.05));
}

TEST_CASE("Any other draw is ambiguous, until an option says which is meant") {
  IN_EVERY_MODE();
  RandomStreams random(1);
  const Variable x = dscalar("x"), noise = random.uniform({}), y = x + noise;
  CHECK_ERROR(for_equal_members(y, x, 0.0), GraphError, "uniform", "Draws::PerMember", "Draws::Shared");
  CHECK(for_equal_members(y, x, 0.0, {Draws::Shared}) == std::vector(members, noise.eval().item<double>()));
  CHECK_THAT(average(for_equal_members(y < 0.5, x, 0.0, {Draws::PerMember})), WithinAbs(0.5, 0.05));
  // The option says nothing of a draw that is a member's own, nor of one that is itself mapped.
  CHECK_THAT(average(for_equal_members(random.bernoulli({}, x), x, 0.5, {Draws::Shared})), WithinAbs(0.5, 0.05));
  CHECK(for_equal_members(2 * noise, noise, 3.0) == std::vector(members, 6.0));
}

TEST_CASE("A member's gradient sees that member's draw, and a Jacobian sees one draw") {
  IN_EVERY_MODE();
  RandomStreams random(1);
  const Variable x = dvector("x"), batch = ones({3, 70}, DType::Float64),
                 y = x * random.uniform(shape(x), DType::Float64);
  const Variables both = vectorize({y, grad(sum(y), x)}, {{x, batch}});
  check_values({{x, Tensor::ones({70})}}, {{all(both[0] == both[1]), true},
                                           {any(both[0][0] == both[0][1]), false},
                                           {all(diagonal(jacobian(y, x, {Direction::Forward})) == y), true},
                                           {all(diagonal(jacobian(y, x, {Direction::Reverse})) == y), true}});
}

TEST_CASE("Nested batches have a draw for each pair of members, and a batch of seeds has each seed's draws") {
  IN_EVERY_MODE();
  RandomStreams random(7);
  const Variable x = dvector("x"), rows = dmatrix("rows"), y = random.uniform(shape(x), DType::Float64);
  const Variable drawn = flatten(vectorize(vectorize(y, {{x, rows}}), {{rows, zeros({3, 4, 5}, DType::Float64)}}));
  const Variable alone = random.uniform({2}, DType::Float64);
  const Variable by_seed = vectorize(alone, {{random.state(), array<std::uint64_t>({1, 0, 7, 0}).reshape({2, 2})}});
  check_values({}, {{sum(expand_dims(drawn, 1) == drawn), std::int64_t{60}},
                    {all(by_seed[1] == alone), true},
                    {any(by_seed[0] == alone), false}});
}

}  // namespace
}  // namespace kroton::testing
