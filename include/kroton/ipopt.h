#pragma once

// Nonlinear programs for Ipopt. Opt-in: a program that includes this needs Ipopt.

#include <kroton/kroton.h>

#include <IpTNLP.hpp>
#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

namespace kroton {

/// Something to choose. It is a shared variable, or an input whose type has every extent. The tensors broadcast to it.
struct IpoptVariable {
  Variable variable;
  /// By default, a shared variable starts at its value, and an input at 0.
  std::optional<Tensor> start{};
  Tensor lower = -HUGE_VAL;
  Tensor upper = HUGE_VAL;
};

/// Each element of `value` must lie between the bounds, which broadcast to it. By default it must be 0.
struct IpoptConstraint {
  Variable value;
  Tensor lower = 0.0;
  Tensor upper = 0.0;
};

/// The problem of minimising a cost, with the sparse Jacobian of its constraints and the sparse Hessian of its
/// Lagrangian. Anything else that it depends on must be a constant or a shared variable.
class IpoptProblem final : public Ipopt::TNLP {
 public:
  IpoptProblem(const Variable& cost, const std::vector<IpoptVariable>& variables,
               const std::vector<IpoptConstraint>& constraints = {}, Location where = Location::current()) {
    if (cost.ndim() != 0) throw TypeError("IpoptProblem: the cost " + pp(cost) + " is not a scalar");
    Variables wrt;
    for (const IpoptVariable& one : variables) wrt.push_back(one.variable);
    const FlatParameters flat = flat_parameters(wrt, where);
    shapes_ = flat.shapes;
    const auto compile = [&](const List<In>& inputs, const Variables& outputs) {
      return function(inputs, outputs,
                      {.givens = flat.givens,
                       .no_default_updates = true,
                       .on_unused_input = Policy::Ignore,
                       .name = "IpoptProblem"},
                      where);
    };
    for (std::size_t i = 0; i < variables.size(); ++i) {
      const auto& [variable, start, lower, upper] = variables[i];
      const Tensor usual_start = is_shared(variable) ? Shared(variable).get_value() : Tensor(0.0);
      append(start_, start.value_or(usual_start), shapes_[i], "the start of " + pp(variable));
      append(lower_, lower, shapes_[i], "the lower bound of " + pp(variable));
      append(upper_, upper, shapes_[i], "the upper bound of " + pp(variable));
    }
    Variables values;
    for (const IpoptConstraint& one : constraints) {
      if (one.value.dtype() == DType::Bool)
        throw TypeError("IpoptProblem: the constraint " + pp(one.value) +
                        " is a condition; give a value and its bounds");
      values.push_back(one.value);
    }
    const Outputs shaped = compile({flat.vector}, values).compile({{std::ssize(start_)}});
    for (std::size_t i = 0; i < constraints.size(); ++i) {
      append(constraint_lower_, constraints[i].lower, shaped[i].shape(),
             "the lower bound of constraint " + std::to_string(i));
      append(constraint_upper_, constraints[i].upper, shaped[i].shape(),
             "the upper bound of constraint " + std::to_string(i));
    }

    lower_multipliers_.resize(start_.size());
    upper_multipliers_.resize(start_.size());
    multipliers_.resize(constraint_lower_.size());

    const Variable all = joined(values);
    const Variable weight = dscalar("weight");
    const Variable multipliers = input({DType::Float64, {std::ssize(constraint_lower_)}}, "multipliers");
    const JacobianOptions lenient{.disconnected_inputs = Policy::Ignore};
    const SparseMatrix hessian = sparse_hessian(weight * cost + dot(multipliers, all), wrt, lenient);
    cost_ = compile({flat.vector}, cast(cost, DType::Float64));
    gradient_ = compile({flat.vector}, joined(grad(cost, wrt, {.disconnected_inputs = Policy::Ignore})));
    constraints_ = compile({flat.vector}, all);
    jacobian_ = compile({flat.vector}, jacobian_places_.take(sparse_jacobian(all, wrt, lenient), false));
    hessian_ = compile({flat.vector, weight, multipliers}, hessian_places_.take(hessian, true));
  }

  /// A tensor for each variable, from the last solve, whether or not that succeeded. It is empty before the first.
  const std::vector<Tensor>& solution() const { return solution_; }

  /// Sets where the next solves start, with a tensor for each variable, such as those of `solution()`.
  void set_start(const std::vector<Tensor>& starts) {
    if (starts.size() != shapes_.size())
      throw ValueError("IpoptProblem: a start needs a tensor for each of the " + std::to_string(shapes_.size()) +
                       " variables");
    std::vector<double> start;
    for (std::size_t i = 0; i < starts.size(); ++i)
      append(start, starts[i], shapes_[i], "the start of variable " + std::to_string(i));
    start_ = std::move(start);
  }

  /// The constraints' multipliers from the last solve, one after another.
  const std::vector<double>& multipliers() const { return multipliers_; }

  /// The message of the latest error in the formulas, for which Ipopt was told only that an evaluation had failed.
  const std::string& last_error() const { return last_error_; }

  bool get_nlp_info(Ipopt::Index& n, Ipopt::Index& m, Ipopt::Index& in_jacobian, Ipopt::Index& in_hessian,
                    IndexStyleEnum& style) override {
    n = static_cast<Ipopt::Index>(start_.size());
    m = static_cast<Ipopt::Index>(constraint_lower_.size());
    in_jacobian = static_cast<Ipopt::Index>(jacobian_places_.rows.size());
    in_hessian = static_cast<Ipopt::Index>(hessian_places_.rows.size());
    style = C_STYLE;
    return true;
  }

  bool get_bounds_info(Ipopt::Index /*n*/, double* lower, double* upper, Ipopt::Index /*m*/, double* constraint_lower,
                       double* constraint_upper) override {
    std::ranges::copy(lower_, lower);
    std::ranges::copy(upper_, upper);
    std::ranges::copy(constraint_lower_, constraint_lower);
    std::ranges::copy(constraint_upper_, constraint_upper);
    return true;
  }

  /// Ipopt asks for the multipliers if it has the option `warm_start_init_point`. It gets those of the last solve.
  bool get_starting_point(Ipopt::Index /*n*/, bool wants_x, double* x, bool wants_z, double* z_lower, double* z_upper,
                          Ipopt::Index /*m*/, bool wants_multipliers, double* multipliers) override {
    if (wants_x) std::ranges::copy(start_, x);
    if (wants_z) std::ranges::copy(lower_multipliers_, z_lower);
    if (wants_z) std::ranges::copy(upper_multipliers_, z_upper);
    if (wants_multipliers) std::ranges::copy(multipliers_, multipliers);
    return true;
  }

  bool eval_f(Ipopt::Index n, const double* x, bool /*is_new*/, double& cost) override {
    return call(cost_, Tensor::view(&cost, {}), Tensor::view(x, {n}));
  }

  bool eval_grad_f(Ipopt::Index n, const double* x, bool /*is_new*/, double* gradient) override {
    return call(gradient_, Tensor::view(gradient, {n}), Tensor::view(x, {n}));
  }

  bool eval_g(Ipopt::Index n, const double* x, bool /*is_new*/, Ipopt::Index m, double* values) override {
    return m == 0 || call(constraints_, Tensor::view(values, {m}), Tensor::view(x, {n}));
  }

  bool eval_jac_g(Ipopt::Index n, const double* x, bool /*is_new*/, Ipopt::Index /*m*/, Ipopt::Index count,
                  Ipopt::Index* rows, Ipopt::Index* columns, double* values) override {
    if (values == nullptr) return jacobian_places_.write(rows, columns);
    return call(jacobian_, Tensor::view(values, {count}), Tensor::view(x, {n}));
  }

  bool eval_h(Ipopt::Index n, const double* x, bool /*is_new*/, double weight, Ipopt::Index m,
              const double* multipliers, bool /*are_new*/, Ipopt::Index count, Ipopt::Index* rows,
              Ipopt::Index* columns, double* values) override {
    if (values == nullptr) return hessian_places_.write(rows, columns);
    return call(hessian_, Tensor::view(values, {count}), Tensor::view(x, {n}), weight, Tensor::view(multipliers, {m}));
  }

  void finalize_solution(Ipopt::SolverReturn /*status*/, Ipopt::Index n, const double* x, const double* z_lower,
                         const double* z_upper, Ipopt::Index m, const double* /*values*/, const double* multipliers,
                         double /*cost*/, const Ipopt::IpoptData* /*data*/,
                         Ipopt::IpoptCalculatedQuantities* /*quantities*/) override {
    lower_multipliers_.assign(z_lower, z_lower + n);
    upper_multipliers_.assign(z_upper, z_upper + n);
    multipliers_.assign(multipliers, multipliers + m);
    solution_.clear();
    for (const Shape& shape : shapes_) {
      solution_.push_back(Tensor::view(x, shape).copy());
      x += shape.element_count();
    }
  }

 private:
  /// The row and the column of each entry that Ipopt is given.
  struct Places {
    std::vector<Ipopt::Index> rows;
    std::vector<Ipopt::Index> columns;

    /// Notes the places of all the entries, or of those in the lower triangle, and returns their values.
    Variable take(const SparseMatrix& matrix, bool only_lower) {
      const auto starts = matrix.row_starts.eval().to_vector<std::int32_t>();
      const auto all = matrix.columns.eval().to_vector<std::int32_t>();
      std::vector<std::int32_t> kept;
      for (std::int32_t row = 0; row + 1 < std::ssize(starts); ++row) {
        for (std::int32_t at = starts[row]; at < starts[row + 1] && (!only_lower || all[at] <= row); ++at) {
          kept.push_back(at);
          rows.push_back(row);
          columns.push_back(all[at]);
        }
      }
      return cast(only_lower ? matrix.values[constant(Tensor(kept))] : matrix.values, DType::Float64);
    }

    bool write(Ipopt::Index* to_rows, Ipopt::Index* to_columns) const {
      std::ranges::copy(rows, to_rows);
      std::ranges::copy(columns, to_columns);
      return true;
    }
  };

  static Variable joined(const Variables& parts) {
    Variables flat{zeros({0}, DType::Float64)};
    for (const Variable& part : parts) flat.push_back(cast(flatten(part), DType::Float64));
    return concatenate(flat);
  }

  static void append(std::vector<double>& list, const Tensor& value, const Shape& shape, const std::string& what) {
    try {
      const Function spread = function({}, broadcast_to(constant(value), shape), {.mode = Mode::FastCompile});
      std::ranges::copy(spread()[0].to_vector<double>(), std::back_inserter(list));
    } catch (const ShapeError&) {
      throw ShapeError("IpoptProblem: " + what + " has the shape " + to_string(value.shape()) +
                       ", which does not broadcast to " + to_string(shape));
    }
  }

  /// An error, such as that of a singular matrix, tells Ipopt to try another point. Ipopt would lose its message.
  template <class... Arguments>
  bool call(const Function& compiled, Tensor result, const Arguments&... arguments) {
    Outputs outputs;
    outputs.resize(1);
    const Shape shape = result.shape();
    outputs[0] = std::move(result);
    try {
      compiled.into(outputs, arguments...);
      if (outputs[0].shape() == shape) return true;
      throw ShapeError("IpoptProblem: a shared variable has changed the problem's size");
    } catch (const Error& error) {
      last_error_ = error.what();
      return false;
    }
  }

  std::vector<Shape> shapes_;
  std::vector<double> start_;
  std::vector<double> lower_;
  std::vector<double> upper_;
  std::vector<double> constraint_lower_;
  std::vector<double> constraint_upper_;
  Places jacobian_places_;
  Places hessian_places_;
  Function cost_;
  Function gradient_;
  Function constraints_;
  Function jacobian_;
  Function hessian_;
  std::vector<Tensor> solution_;
  std::vector<double> lower_multipliers_;
  std::vector<double> upper_multipliers_;
  std::vector<double> multipliers_;
  std::string last_error_;
};

}  // namespace kroton
