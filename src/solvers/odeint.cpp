// `odeint`: the choice of steps, and the derivatives.
//
// A derivative is that of the steps themselves, with their lengths held fixed. But steps that suit the solution need
// not suit its derivative: at an equilibrium they grow without bound. So the derivative of order k chooses its own
// steps, which also keep the error of some *probes* small. The probes are the derivatives of the solution, up to order
// k, along arbitrary directions. Then it differentiates a second loop, which only takes those steps.

#include <kroton/arrays.h>
#include <kroton/assertion.h>
#include <kroton/derivatives.h>
#include <kroton/indexing.h>
#include <kroton/reductions.h>
#include <kroton/scan.h>

#include <algorithm>
#include <bit>

#include "autodiff/differentiation.h"
#include "autodiff/rules/custom_grad.h"
#include "autodiff/rules/user_rules.h"
#include "ops/control/all_members.h"
#include "ops/core/pass_through.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/index/subtensor.h"
#include "ops/shape/shape_ops.h"
#include "solvers/iteration.h"
#include "solvers/ode_steps.h"

namespace kroton {
namespace {

Variable held(const Variable& x) { return is_float(x.dtype()) ? stop_gradient(x) : x; }
Variable mean_square(const Variable& x) { return as_float64(sum(square(x))) * (1 / as_float64(maximum(size(x), 1))); }

class UnmaskedGradient final : public PassThrough {
 public:
  std::string_view name() const override { return "unmasked_gradient"; }
  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    return {unmasked(pullback.cotangent())};
  }
};

/// Only a few steps end at one of the times, but every step leads to one. So a mask on their gradient would only cost.
Variable with_unmasked_gradient(const Variable& x) { return apply<UnmaskedGradient>({x}); }

/// A direction to move `x` in, with no pattern that a model could share.
Variable probe_direction(const Variable& x, int number) {
  const Variable positions = cast(reshape(arange(size(x)), shape(x)), x.dtype());
  return stop_gradient(maximum(abs(x), 1) * (1 + 0.5 * sin(2.4 * positions + 1.7 * number)));
}

/// Which inputs of a problem are varied, and how many times. The inputs are the initial state, the times, and what the
/// dynamics have captured.
struct Probing {
  int order = 0;
  std::vector<bool> varies{};
};

/// The times as intervals. One of length 0 follows the last time.
struct Intervals {
  explicit Intervals(const Variable& times)
      : starts(as_float64(times)), lengths(diff(concatenate({starts, starts[slice(-1, none)]}))) {}

  Variable starts;
  Variable lengths;
};

/// What the choice of steps gives. A step that was rejected has a fraction of 0.
struct Course {
  /// For each step, the number of its interval, and the parts of that which lie before it and within it.
  Variable intervals;
  Variable covered;
  Variable fractions;
  /// The state at each time, if it was reached.
  Variable states;
  /// The number of the last time that was reached.
  Variable reached;
};

class Problem {
 public:
  Problem(Closure dynamics, const OdeOptions& options, OnFailure policy)
      : dynamics_(std::move(dynamics)),
        options_(options),
        tolerance_(options.rtol, options.atol, dynamics_.parameters.front().dtype(), 1e-8),
        policy_(policy) {
    dynamics_.captured.clear();
    checked_limit(options.max_steps);
  }

  Attempt solve(const Variables& inputs, const Probing& probing) const {
    Variables fixed = inputs;
    std::ranges::transform(fixed, fixed.begin(), held);
    Course course = choose_steps(fixed, probing);
    const Variable count = shape(inputs[1], 0);
    const Variable ok = course.reached == count - 1;
    Variable& checked = probing.order == 0 ? course.states : course.fractions;
    if (policy_ == OnFailure::Throw) {
      const std::string message =
          "the solver could not meet its tolerance within max_steps; the solution may blow up, or a time or a rate may "
          "not be finite";
      const bool is_explicit = options_.method != OdeMethod::Rosenbrock;
      checked =
          assert_that(checked, ok, is_explicit ? message + ". A stiff system needs OdeMethod::Rosenbrock" : message);
    }
    const Variable states = probing.order == 0 ? course.states : follow(course, inputs);
    if (policy_ == OnFailure::Throw) return {states, ok};
    return {value_or_failure({states, positions_along(states, 0) <= course.reached}, policy_, {}), ok};
  }

 private:
  Dynamics with(const Variables& captured) const {
    return
        [this, captured](const Variable& y, const Variable& t) { return dynamics_(joined({y, t}, captured)).front(); };
  }

  Variable first_step(const Variable& y, const Variable& t, const Variables& captured) const {
    const Variable allowed = tolerance_.at(abs(y));
    const Variable size = sqrt(mean_square(y / allowed));
    const Variable rate = sqrt(mean_square(with(captured)(y, cast(t, y.dtype())) / allowed));
    return select(size > 1e-5 && rate > 1e-5 && isfinite(rate), 0.01 * size / rate, 1e-6);
  }

  /// A step over the part of an interval from `covered` to `covered + fraction`, so that derivatives in the times reach
  /// every step. `moving` is the state, the interval's start and its length, and what the dynamics have captured.
  OdeStep step_at(const Variables& moving, const Variable& covered, const Variable& fraction) const {
    const DType dtype = moving[0].dtype();
    return take_step(options_.method, with(std::span(moving).subspan(3)), moving[0],
                     cast(moving[1] + covered * moving[2], dtype), cast(fraction * moving[2], dtype));
  }

  /// The next value of each of the states, and then the error of each. `others` is the interval's start and length,
  /// which both follow from the times, and what the dynamics have captured.
  Variables probed_step(const Variables& states, const Variables& others, const Variable& covered,
                        const Variable& fraction, const Probing& probing) const {
    return on_placeholders(joined(joined(states, others), {covered, fraction}), [&](std::span<const Variable> all) {
      const auto fixed = all.subspan(states.size(), others.size());
      const OdeStep step = step_at(joined({all.front()}, fixed), all.end()[-2], all.back());
      Variables next{step.next};
      Variables errors{step.error};
      for (int number = 0; number < probing.order; ++number) {
        const std::size_t count = next.size();
        Variables wrt = all.first(count);
        Variables directions = all.subspan(count, count);
        for (std::size_t i = 0; i < fixed.size(); ++i) {
          if (!probing.varies[std::max<std::size_t>(i, 1)] || !is_float(fixed[i].dtype())) continue;
          wrt.push_back(fixed[i]);
          directions.push_back(probe_direction(fixed[i], number + 5 * static_cast<int>(i + 1)));
        }
        const std::vector<Variable> tangents = Rop(joined(next, errors), wrt, directions, Policy::Ignore);
        next = joined(next, std::span(tangents).first(count));
        errors = joined(errors, std::span(tangents).last(count));
      }
      return joined(next, errors);
    });
  }

  /// A probe adds up derivatives, and a huge one must not loosen the tolerance of the others. So it counts as at most
  /// 100 times the state, as far as rounding allows.
  Variable capped(const Variable& probe, const Variable& state) const {
    const double finest_tolerance = detail::by_precision(state.dtype(), 1e-5, 1e-12);
    return minimum(
        probe, maximum(100 * maximum(abs(state), 1), std::min(finest_tolerance / tolerance_.relative, 1.0) * probe));
  }

  /// The square of a step's error over what is allowed. A probe that is not finite has no say.
  Variable squared_error(const Variables& states, const Variables& probed) const {
    Variable worst;
    for (std::size_t i = 0; i < states.size(); ++i) {
      const Variable magnitudes = maximum(abs(states[i]), abs(probed[i]));
      const Variable own =
          mean_square(probed[states.size() + i] / tolerance_.at(i == 0 ? magnitudes : capped(magnitudes, states[0])));
      worst =
          i == 0 ? select(all(isfinite(probed[i])), own, HUGE_VAL) : select(own > worst && own < HUGE_VAL, own, worst);
    }
    return worst;
  }

  /// By how much the next step may be longer. A power would take as long as the whole step of a small system, so its
  /// tangent at 1 stands in for it, and errs towards short steps.
  Variable growth_for(const Variable& squared_error) const {
    const double power = 4.0 / order_of_error(options_.method);
    const Variable fourth_root = sqrt(sqrt(sqrt(squared_error)));
    return fmin(fmax(0.9 / (1 - power + power * fourth_root), 0.2), 8);
  }

  /// State number i is the derivative along the directions whose bits are set in i.
  static Variables first_states(const Variable& initial, const Probing& probing) {
    Variables first{initial};
    for (unsigned i = 1; i < 1U << probing.order; ++i) {
      const bool starts_moved = probing.varies[0] && std::has_single_bit(i);
      first.push_back(starts_moved ? probe_direction(initial, std::countr_zero(i)) : zeros_like(initial));
    }
    return first;
  }

  /// Under `vectorize` all members step together, and those that have ended take steps of length 0.
  Course choose_steps(const Variables& inputs, const Probing& probing) const {
    const Variable& initial = inputs[0];
    const Variables captured = std::span(inputs).subspan(2);
    const Intervals all(inputs[1]);
    const Variable last = shape(all.starts, 0) - 1;
    const Variables first = first_states(initial, probing);

    const auto attempt = [&](const ScanStep& at) {
      const Variables states = std::span(at.states).first(first.size());
      const auto rest = std::span(at.states).subspan(first.size());
      const auto& [found, wanted, interval, covered, tries, has_ended] =
          std::tie(rest[0], rest[1], rest[2], rest[3], rest[4], rest[5]);
      const Variable span = abs(all.lengths[interval]);
      const Variable is_last = 1.01 * wanted >= (1 - covered) * span;
      const Variable fraction = select(is_last, 1 - covered, wanted * (1 / span));
      Variables next = probed_step(states, joined({all.starts[interval], all.lengths[interval]}, captured), covered,
                                   fraction, probing);
      const Variable error = squared_error(states, next);
      const Variable is_accepted = error <= 1 && !has_ended;
      next.resize(first.size());
      for (std::size_t i = 0; i < next.size(); ++i) next[i] = where(is_accepted, next[i], states[i]);

      const Variable suggested = fraction * span * growth_for(error);
      const Variable arrives = is_accepted && is_last;
      const Variable is_stuck = !(covered + fraction > covered && suggested > 0 && tries + 1 < options_.max_steps);
      const Variable ends = has_ended || select(arrives, interval + 1 == last, is_stuck);
      // A last step may have been cut short, which says nothing against the longer one.
      next.insert(next.end(), {set_subtensor(found[interval + 1], next.front()),
                               select(arrives && wanted > suggested, wanted, suggested), interval + arrives,
                               select(arrives, 0, select(is_accepted, covered + fraction, covered)),
                               select(arrives, 0, tries + 1), ends});
      return StepResults{.next = next,
                         .collect = {interval, covered, select(is_accepted, fraction, 0)},
                         .until = for_all_members(ends)};
    };
    Extents extents = shape(initial);
    extents.insert(extents.begin(), last + 2);
    const Variable zero = cast(0, DType::Int64);
    const ScanResults run =
        scan({.states = joined(first, {broadcast_to(initial, extents), first_step(initial, all.starts[0], captured),
                                       zero, as_float64(0), zero, last == 0}),
              .steps = max_elements},
             attempt);
    return {run.collected[0], run.collected[1], run.collected[2], run.last[first.size()][slice(0, -1)],
            run.last[first.size() + 2]};
  }

  /// The states at the times, by steps that are already chosen.
  Variable follow(const Course& course, const Variables& inputs) const {
    const Intervals all(inputs[1]);
    const auto step = [&](const ScanStep& at) {
      const Variables moving = joined({at.states[0], at.slices[0], at.slices[1]}, std::span(inputs).subspan(2));
      return StepResults{.next = step_at(moving, at.slices[2], at.slices[3]).next};
    };
    const ScanResults run = scan({.sequences = {all.starts[course.intervals], all.lengths[course.intervals],
                                                held(course.covered), held(course.fractions)},
                                  .states = {inputs[0]}},
                                 step);
    const Variable steps_before = searchsorted(course.intervals, arange(shape(all.starts, 0)));
    return concatenate({expand_dims(inputs[0], 0), with_unmasked_gradient(run.states[0])})[steps_before];
  }

  Closure dynamics_;
  OdeOptions options_;
  Tolerance tolerance_;
  OnFailure policy_;
};

/// A solution or one of its derivatives, as a function of its inputs, on the steps that the probes choose. The first
/// inputs are those of the problem.
using Approximation = std::function<Variables(const Variables& inputs, const Probing& probing)>;

Variables with_refined_derivatives(const Variables& values, const Approximation& at, const Variables& inputs,
                                   const Probing& probing);

/// The derivative of an approximation, whose inputs are followed by the given derivatives.
Approximation derivative_of(const Approximation& at, const std::vector<bool>& varies, bool is_forward) {
  return [=](const Variables& all, const Probing& probing) {
    return on_placeholders(all, [&](std::span<const Variable> own) -> Variables {
      const auto given = own.subspan(varies.size());
      Variables wrt;
      Variables tangents;
      for (std::size_t i = 0; i < varies.size(); ++i) {
        if (varies[i]) wrt.push_back(own[i]);
        if (varies[i] && is_forward) tangents.push_back(given[i]);
      }
      const Variables values = at(own.first(varies.size()), probing);
      return is_forward ? Rop(values, wrt, tangents, Policy::Ignore)
                        : Lop(values, wrt, given, {.disconnected_inputs = Policy::Ignore});
    });
  };
}

DerivativeRule refining_rule(const Approximation& at, const Probing& probing, bool is_forward) {
  return with_whole_masks(
      [=](const Variables& inputs, const Variables& outputs, const Variables& given, std::vector<bool> varies) {
        Probing finer{probing.order + 1, probing.varies};
        finer.varies.resize(inputs.size());
        for (std::size_t i = 0; i < inputs.size(); ++i) {
          varies[i] = varies[i] && is_float(inputs[i].dtype());
          finer.varies[i] = finer.varies[i] || varies[i];
        }
        Variables results(std::vector<Variable>(is_forward ? outputs.size() : inputs.size()));
        if (std::ranges::count(varies, true) == 0) return results;
        const Approximation derivative = derivative_of(at, varies, is_forward);
        const Variables all = joined(inputs, given);
        const Variables found = with_refined_derivatives(derivative(all, finer), derivative, all, finer);
        for (std::size_t i = 0, next = 0; i < results.size(); ++i) {
          if (is_forward || varies[i]) results[i] = found[next++];
        }
        return results;
      });
}

Variables with_refined_derivatives(const Variables& values, const Approximation& at, const Variables& inputs,
                                   const Probing& probing) {
  return with_rules(values, inputs, {refining_rule(at, probing, false), refining_rule(at, probing, true), true});
}

Attempt odeint(const Dynamics& f, const Operand& initial, const Variable& times, const OdeOptions& options,
               OnFailure policy) {
  const Origin origin{initial.where(), "odeint"};
  const Variable start = as_float_state(initial);
  const Closure dynamics =
      close_like_first({start, cast(0, start.dtype())}, [&](const Variables& at) { return f(at[0], at[1]); }, origin);
  const Site site(origin);
  if (times.ndim() != 1) reject<ShapeError>("the times {} are not a vector", times);
  const Problem problem(dynamics, options, policy);
  const Variable checked =
      expect_elements(as_float_state(times), 0, "there are {} times, and there must be at least {}");
  const Variables inputs = joined({start, checked}, dynamics.captured);
  const Attempt attempt = problem.solve(inputs, {});
  const auto at = [problem](const Variables& own, const Probing& probing) {
    return Variables(problem.solve(own, probing).value);
  };
  const Variable states = with_refined_derivatives({attempt.value}, at, inputs, {}).front();
  const std::int64_t known_count = times.type().shape[0];
  return {known_count != unknown ? expect_rows(states, known_count, "there are {} states for {} times") : states,
          attempt.ok};
}

}  // namespace

Variable odeint(const Dynamics& f, const Operand& initial, const Operand& times, const OdeOptions& options) {
  return odeint(f, initial, times, options, OnFailure::Throw).value;
}

Attempt try_odeint(const Dynamics& f, const Operand& initial, const Operand& times, const OdeOptions& options) {
  return odeint(f, initial, times, options, OnFailure::Flag);
}

}  // namespace kroton
