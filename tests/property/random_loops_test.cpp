// Random programs with loops and branches, against the same programs unrolled in C++. To repeat seed 17 alone:
//
//   KROTON_TEST_FIRST_SEED=17 KROTON_TEST_SEEDS=1 build/bin/kroton-property-tests "random loops*"
//
// The guarded programs are the cheap ones, for a long search: KROTON_TEST_SEEDS=20000 with "random guarded programs*".

#include "support/random_loops.h"

#include "support/guarded_memory.h"
#include "support/random_data.h"
#include "support/random_guards.h"
#include "support/targets.h"
#include "support/transposed.h"

namespace kroton::testing {
namespace {

enum class Derivative : std::uint8_t {
  None,
  Gradient,
  Forward,
  ReverseOverReverse,
  ForwardOverReverse,
  ForwardOverForward,
  ReverseOverForward
};

/// The outputs, and after them their derivatives. `curve` is any smooth function.
Variables with_derivatives(Variables outputs, const Variables& wrt, Derivative derivative, const ControlFlow& flow,
                           Variable (*curve)(const Operand&) = sin) {
  const auto reverse = [&](const Variables& ys) {
    Variable cost = 0.0;
    for (const Variable& y : ys) cost += sum(curve(y + 1));
    return grad(cost, wrt, {.disconnected_inputs = Policy::Ignore});
  };
  const auto forward = [&](const Variables& ys) {
    Variables directions;
    for (const Variable& x : wrt) directions.push_back(curve(x + 1));
    // The unrolled form goes in reverse only, so that each mode checks the other.
    const bool is_unrolled = dynamic_cast<const Unrolling*>(&flow) != nullptr;
    return is_unrolled ? transposed_rop(ys, wrt, directions) : Rop(ys, wrt, directions, Policy::Ignore);
  };
  Variables more;
  using enum Derivative;
  const bool starts_forward =
      derivative == Forward || derivative == ForwardOverForward || derivative == ReverseOverForward;
  if (derivative != None) more = starts_forward ? forward(outputs) : reverse(outputs);
  if (derivative == ReverseOverReverse || derivative == ReverseOverForward) more = reverse(more);
  if (derivative == ForwardOverReverse || derivative == ForwardOverForward) more = forward(more);
  outputs.insert(outputs.end(), more.begin(), more.end());
  return outputs;
}

void check(const std::string& what, const Tensor& got, const Tensor& want) {
  const auto is_close = [](double a, double b) { return std::abs(a - b) <= 1e-9 * (1 + std::abs(b)); };
  INFO(what << ": got " << got << ", wanted " << want);
  CHECK(got.shape() == want.shape());
  CHECK(std::ranges::equal(got.to_vector<double>(), want.to_vector<double>(), is_close));
}

void check_all(const std::string& mode, const Outputs& got, std::span<const Tensor> want) {
  for (std::size_t i = 0; i < want.size(); ++i) check(mode + ", output " + std::to_string(i), got[i], want[i]);
}

struct TrialOptions {
  std::vector<Derivative> derivatives;
  bool is_batched = false;
  bool has_squares = false;
  /// LLVM takes nine tenths of the time, and has no part in building derivatives.
  bool is_native = true;
};

class LoopTrial {
 public:
  LoopTrial(std::uint64_t seed, const TrialOptions& options)
      : random_(seed),
        program_seed_(random_.bits()),
        derivative_(random_.pick(options.derivatives)),
        batched_input_(options.is_batched ? std::optional(random_.below(inputs_.size())) : std::nullopt),
        target_(every_target[seed % every_target.size()]),
        has_squares_(options.has_squares),
        is_native_(options.is_native) {}

  /// The first two calls run code for fixed extents, and the third for free ones.
  void run() {
    Variables inputs = inputs_, outputs = outputs_by(ControlFlow());
    if (batched_input_) {
      const Variable& member = inputs_[*batched_input_];
      const Variable& batch = inputs.emplace_back(input({member.dtype(), std::vector(member.ndim() + 1, unknown)}));
      try {
        outputs = vectorize(outputs, {{member, batch}});
      } catch (const ShapeError& error) {
        // One program in twenty has a slice whose bounds depend on the batch.
        CHECK_THAT(error.what(), ContainsSubstring("would differ within the batch"));
        return;
      }
    }
    const bool updates = !batched_input_ && random_.percent(40);
    const Function native = target_.compile(inputs, outputs, updates ? Updates{{state_, outputs[1]}} : Updates());
    const Function reference = reference_function(inputs, outputs);

    for (int call = 0; call < 3; ++call) {
      if (call != 1) choose_extents();
      INFO(target_ << ", call " << call << ", vectors of " << width_ << ", sequences of " << length_);
      std::vector<Tensor> arguments = random_arguments();
      state_.set_value(random_.fractions({width_}, DType::Float64, 1));
      const std::vector<Tensor> expected = batched_input_ ? add_batch(arguments) : unrolled(arguments);
      const Outputs evaluated = reference.call(arguments);
      check_all("FastCompile", evaluated, expected);
      if (!is_native_) continue;
      GuardedMemory memory(random_.percent(70) ? Edge::Last : Edge::First);
      check_all("FastRun", memory.call(native, arguments, {evaluated.begin(), evaluated.size()}), expected);
      if (updates) check("the update", state_.get_value(), expected[1]);
    }
  }

 private:
  Variables outputs_by(const ControlFlow& flow) const {
    const auto& [scalar, vector, matrix, scalars, vectors, integer] = inputs_;
    const Variable square = has_squares_ ? sin(outer(vector, state_) + vector) : Variable();
    const Variables outputs =
        random_program(program_seed_, {scalar, vector, state_, matrix, scalars, vectors, integer, square}, flow);
    return with_derivatives(outputs, {scalar, vector, state_, matrix, scalars, vectors}, derivative_, flow);
  }

  /// States are kept in registers, apart in memory, or in place, by their size.
  void choose_extents() {
    width_ = has_squares_ ? random_.pick({3, 5, 19, 20, 27, 35}) : random_.pick({1, 2, 3, 5, 19, 67, 67, 130});
    height_ = random_.pick({1, 2, 3, 3});
    length_ = random_.pick({0, 1, 2, 3, 4, 5, 5});
  }

  std::vector<Tensor> random_arguments() {
    std::vector<Tensor> arguments;
    for (const Shape& shape : {Shape(), Shape{width_}, Shape{height_, width_}, Shape{length_}, Shape{length_, width_}})
      arguments.push_back(random_.fractions(shape, DType::Float64, 1));
    arguments.emplace_back(random_.between(0, 4));
    return arguments;
  }

  std::vector<Tensor> unrolled(const std::vector<Tensor>& arguments) const {
    Variables leaves = inputs_;
    std::vector<Tensor> values = arguments;
    leaves.push_back(state_);
    values.push_back(state_.get_value());
    const Outputs outputs = reference_function(inputs_, outputs_by(Unrolling(leaves, values))).call(arguments);
    return {outputs.begin(), outputs.end()};
  }

  /// Adds a batch of two to the arguments, and returns the results for its members, stacked.
  std::vector<Tensor> add_batch(std::vector<Tensor>& arguments) {
    const auto both = [](const Tensor& a, const Tensor& b) {
      return reference_function({}, stack({constant(a), constant(b)}))()[0];
    };
    std::vector<Tensor> other = arguments;
    other[*batched_input_] = random_arguments()[*batched_input_];
    std::vector<Tensor> results = unrolled(arguments);
    std::ranges::transform(results, unrolled(other), results.begin(), both);
    arguments.push_back(both(arguments[*batched_input_], other[*batched_input_]));
    return results;
  }

  std::array<Variable, 6> inputs_{dscalar("scalar"),  dvector("vector"),  dmatrix("matrix"),
                                  dvector("scalars"), dmatrix("vectors"), lscalar("integer")};
  Shared state_ = shared(Tensor::zeros({2}), "state");
  Random random_;
  std::uint64_t program_seed_;
  Derivative derivative_;
  std::optional<int> batched_input_;
  TargetSettings target_;
  bool has_squares_;
  bool is_native_;
  std::int64_t width_ = 0;
  std::int64_t height_ = 0;
  std::int64_t length_ = 0;
};

void check_programs(int count, const TrialOptions& options) {
  for (const std::uint64_t seed : seeds(count)) {
    CAPTURE(seed);
    CHECK_NOTHROW(LoopTrial(seed, options).run());
  }
}

using enum Derivative;

/// One function of a guarded program, called with changing shapes.
class GuardedTrial {
 public:
  GuardedTrial(std::uint64_t seed, const std::vector<Derivative>& derivatives)
      : random_(seed),
        program_seed_(random_.bits()),
        derivative_(random_.pick(derivatives)),
        chained_loops_(derivative_ >= ReverseOverReverse ? random_.below(3) : random_.pick({0, 0, 0, 0, 1})),
        target_(every_target[seed % every_target.size()]) {}

  /// LLVM takes nearly all of the time, so native code gets only the first few of the calls.
  void run(int native_calls) {
    const Variables outputs = outputs_by(ControlFlow());
    const Function reference = reference_function(inputs_, outputs);
    // Without free axes, the first call runs code for its own extents.
    const bool starts_free = random_.percent(70);
    List<In> inputs;
    for (const Variable& x : inputs_) {
      InOptions options;
      for (int axis = 0; starts_free && axis < x.ndim(); ++axis) options.free_axes.push_back(axis);
      inputs.emplace_back(x, options);
    }
    const Function native = target_.compile(inputs, outputs);

    for (int call = 0; call < 4; ++call) {
      const std::vector<Tensor> arguments = random_guarded_arguments(random_);
      INFO(target_ << ", call " << call << ", rows " << arguments[3].shape() << ", table " << arguments[2].shape());
      const Outputs expected = reference_function(inputs_, outputs_by(Unrolling(inputs_, arguments))).call(arguments);
      const std::span<const Tensor> wanted(expected.begin(), expected.size());
      check_all("FastCompile", reference.call(arguments), wanted);
      if (call >= native_calls) continue;
      GuardedMemory memory(random_.percent(70) ? Edge::Last : Edge::First);
      check_all("FastRun", memory.call(native, arguments, wanted), wanted);
    }
  }

 private:
  Variables outputs_by(const ControlFlow& flow) const {
    const auto& [scalar, vector, table, rows, index, steps] = inputs_;
    return with_derivatives(
        random_guarded_program(program_seed_, {scalar, vector, table, rows, index, steps}, flow, chained_loops_),
        {vector, table}, derivative_, flow, square);
  }

  std::array<Variable, 6> inputs_{dscalar("scalar"), dvector("vector"), dvector("table"),
                                  dmatrix("rows"),   lscalar("index"),  lscalar("steps")};
  Random random_;
  std::uint64_t program_seed_;
  Derivative derivative_;
  int chained_loops_;
  TargetSettings target_;
};

TEST_CASE("random guarded programs give what their unrolled forms do, as shapes change") {
  // Of each 100 programs, 88 have no derivative and 1 has a second.
  std::vector derivatives(176, None);
  derivatives.insert(derivatives.end(), 14, Gradient);
  derivatives.insert(derivatives.end(), 8, Forward);
  derivatives.insert(derivatives.end(), {ReverseOverReverse, ForwardOverReverse});
  for (const std::uint64_t seed : seeds(400)) {
    CAPTURE(seed);
    CHECK_NOTHROW(GuardedTrial(seed, derivatives).run(3));
  }
}

TEST_CASE("random guarded derivatives give what their unrolled forms do, in a longer search", "[.]") {
  for (const std::uint64_t seed : seeds(200)) {
    CAPTURE(seed);
    CHECK_NOTHROW(GuardedTrial(seed, {Gradient, Gradient, Forward, ReverseOverReverse, ForwardOverReverse}).run(3));
  }
}

TEST_CASE("random guarded chains of loops give the second derivatives of their unrolled forms in FastCompile") {
  for (const std::uint64_t seed : seeds(100)) {
    CAPTURE(seed);
    CHECK_NOTHROW(
        GuardedTrial(seed, {ReverseOverReverse, ForwardOverReverse, ForwardOverForward, ReverseOverForward}).run(0));
  }
}

TEST_CASE("random loops give the values of their unrolled forms") { check_programs(18, {{None}}); }

TEST_CASE("random loops give the first derivatives of their unrolled forms") {
  check_programs(8, {{Gradient, Gradient, Forward}});
}

TEST_CASE("random loops give the second derivatives of their unrolled forms") {
  check_programs(3, {{ReverseOverReverse, ForwardOverReverse}});
}

TEST_CASE("random loops of matrix products give the values and gradients of their unrolled forms") {
  check_programs(20, {.derivatives = {None, None, Gradient}, .has_squares = true});
}

TEST_CASE("random loops give the batches of their unrolled forms") {
  check_programs(4, {.derivatives = {None, Gradient}, .is_batched = true});
}

TEST_CASE("random loops give every derivative of their unrolled forms in FastCompile") {
  const std::vector every{Gradient,           Forward,           ReverseOverReverse, ForwardOverReverse,
                          ForwardOverForward, ReverseOverForward};
  check_programs(24, {.derivatives = every, .is_native = false});
  check_programs(8, {.derivatives = every, .is_batched = true, .is_native = false});
}

}  // namespace
}  // namespace kroton::testing
