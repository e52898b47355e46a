#pragma once

// Residuals for Ceres Solver. Opt-in: a program that includes this needs Ceres.

#include <ceres/cost_function.h>
#include <ceres/evaluation_callback.h>
#include <ceres/problem.h>
#include <kroton/kroton.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

namespace kroton {

/// One formula for many residual blocks, with its Jacobians.
///
/// Set this object as the problem's `evaluation_callback`, and it evaluates all its blocks in one vectorised call.
/// Without that, each block takes a call of its own. Once the object is gone, its cost functions fail.
class CeresResiduals final : public ceres::EvaluationCallback {
 public:
  /// Each of `parameters` stands for a parameter block, and each of `data` for something that differs between residual
  /// blocks, such as a measurement. They are all inputs whose types have every extent, and the parameters are float64.
  CeresResiduals(const Variable& residuals, const Variables& parameters, const Variables& data = {},
                 Location where = Location::current()) {
    const Variable flat = cast(flatten(residuals), DType::Float64);
    Variables outputs{flat};
    for (const Variable& block : jacobian(flat, parameters, {.disconnected_inputs = Policy::Ignore}))
      outputs.push_back(block);

    List<In> single;
    List<In> whole;
    std::vector<Shape> shapes;
    Replacements batches;
    const auto add_input = [&](const Variable& one) {
      if (is_shared(one))
        throw TypeError("CeresResiduals: " + pp(one) + " is a shared variable; parameters and data must be inputs");
      Shape shape = shapes.emplace_back(one.type().shape);
      if (std::ranges::count(shape, unknown) != 0)
        throw ShapeError("CeresResiduals: " + pp(one) + " has an unknown extent; give input() its shape");
      std::vector<std::int64_t> extents{unknown};
      extents.insert(extents.end(), shape.begin(), shape.end());
      single.emplace_back(one);
      tables_.push_back({one.dtype(), shape});
      return whole.emplace_back(input({one.dtype(), extents})).variable;
    };
    for (const Variable& parameter : parameters) {
      if (parameter.dtype() != DType::Float64) throw TypeError("CeresResiduals: " + pp(parameter) + " is not float64");
      const Variable table = add_input(parameter);
      batches.emplace_back(parameter, table[whole.emplace_back(input({DType::Int32, {unknown}})).variable]);
      blocks_.emplace_back();
    }
    for (const Variable& one : data) batches.emplace_back(one, add_input(one));

    const FunctionOptions options{
        .no_default_updates = true, .on_unused_input = Policy::Ignore, .name = "CeresResiduals"};
    const std::vector<Variable> batched = vectorize(outputs, batches, {}, where);
    one_ = {function(single, flat, options, where), function(single, outputs, options, where)};
    all_ = {function(whole, batched.front(), options, where), function(whole, batched, options, where)};
    for (const Shared& variable : all_[1].shared_variables()) versions_.emplace_back(variable, 0);
    residual_count_ = static_cast<int>(one_[0].compile(shapes)[0].size());
  }

  // The cost functions refer to this object.
  CeresResiduals(const CeresResiduals&) = delete;
  CeresResiduals& operator=(const CeresResiduals&) = delete;
  ~CeresResiduals() override {
    for (Cost* cost : costs_) cost->forget_owner();
  }

  /// A cost function for one residual block, which reads these parameter blocks and has these values of the data.
  std::unique_ptr<ceres::CostFunction> cost_function(const std::vector<double*>& blocks,
                                                     const std::vector<Tensor>& data = {}) {
    if (blocks.size() != blocks_.size() || blocks.size() + data.size() != tables_.size() ||
        std::ranges::count(blocks, nullptr) != 0) {
      throw ValueError("CeresResiduals: a residual block needs " + std::to_string(blocks_.size()) +
                       " parameter blocks and " + std::to_string(tables_.size() - blocks_.size()) + " values of data");
    }
    for (std::size_t i = 0; i < data.size(); ++i) {
      const Shape& wanted = tables_[blocks.size() + i].shape;
      if (const DType dtype = tables_[blocks.size() + i].dtype;
          !is_float(dtype) && data[i].astype(dtype).astype(data[i].dtype()) != data[i])
        throw TypeError("CeresResiduals: data number " + std::to_string(i) + " does not fit its input's dtype, " +
                        std::string(name_of(dtype)));
      if (data[i].shape() != wanted)
        throw ShapeError("CeresResiduals: data of the shape " + to_string(data[i].shape()) + " is given for " +
                         to_string(wanted));
    }
    for (std::size_t i = 0; i < data.size(); ++i) {
      Table& table = tables_[blocks.size() + i];
      const Tensor value = data[i].astype(table.dtype);
      table.bytes.insert(table.bytes.end(), value.bytes().begin(), value.bytes().end());
    }
    for (std::size_t i = 0; i < blocks.size(); ++i) blocks_[i].choose(blocks[i]);
    results_.resize(0);
    return std::make_unique<Cost>(*this);
  }

  /// Adds a residual block with such a cost function to the problem, which must own its cost functions.
  ceres::ResidualBlockId add_to(ceres::Problem& problem, const std::vector<double*>& blocks,
                                const std::vector<Tensor>& data = {}, ceres::LossFunction* loss = nullptr) {
    return problem.AddResidualBlock(cost_function(blocks, data).release(), loss, blocks);
  }

  /// The message of the latest error in the formula, for which Ceres was told only that an evaluation had failed.
  std::string last_error() const {
    const std::scoped_lock lock(error_mutex_);
    return last_error_;
  }

  void PrepareForEvaluation(bool evaluate_jacobians, bool /*new_evaluation_point*/) override {
    const std::int64_t count = std::ssize(costs_);
    for (auto& [variable, version] : versions_) {
      version = variable.version();
      // Nothing would tell when results from borrowed memory have gone stale.
      if (variable.is_borrowed()) return results_.resize(0);
    }
    std::vector<Tensor> arguments;
    for (std::size_t i = 0; i < tables_.size(); ++i) {
      Table& table = tables_[i];
      if (i >= blocks_.size()) {
        arguments.push_back(table.rows(0, count));
        continue;
      }
      const std::vector<const double*>& addresses = blocks_[i].addresses;
      const std::size_t bytes = table.row_bytes();
      table.bytes.resize(addresses.size() * bytes);
      for (std::size_t row = 0; row < addresses.size(); ++row) {
        if (addresses[row] != nullptr) std::memcpy(&table.bytes[row * bytes], addresses[row], bytes);
      }
      arguments.push_back(table.rows(0, std::ssize(addresses)));
      arguments.push_back(Tensor::view(blocks_[i].chosen.data(), {count}));
    }
    // The outputs of the other kind keep their memory for later.
    if (evaluate_jacobians != (results_.size() > 1)) std::swap(results_, spare_);
    if (!call(all_.at(evaluate_jacobians ? 1 : 0), arguments, count, results_)) results_.resize(0);
  }

 private:
  /// Values of one type, one after another.
  struct Table {
    DType dtype;
    Shape shape;
    std::vector<std::byte> bytes{};

    std::size_t row_bytes() const { return shape.element_count() * size_of(dtype); }
    /// The last row takes the place of this one.
    void remove(std::int64_t row) {
      const std::size_t last = bytes.size() - row_bytes();
      if (row * row_bytes() != last) std::memcpy(&bytes[row * row_bytes()], &bytes[last], row_bytes());
      bytes.resize(last);
    }
    Tensor rows(std::int64_t first, std::int64_t count) const {
      std::vector<std::int64_t> extents{count};
      extents.insert(extents.end(), shape.begin(), shape.end());
      return visit_dtype(dtype, [&]<class T>(T) {
        return Tensor::view(reinterpret_cast<const T*>(bytes.data() + first * row_bytes()), extents);
      });
    }
  };

  /// The distinct parameter blocks that stand in one place, and which of them each residual block has there.
  struct Blocks {
    void choose(const double* address) {
      const auto [known, is_new] = numbers.try_emplace(address, unused.empty() ? std::ssize(addresses) : unused.back());
      const std::int32_t number = chosen.emplace_back(known->second);
      if (is_new && unused.empty()) {
        addresses.emplace_back();
        users.emplace_back();
      } else if (is_new) {
        unused.pop_back();
      }
      addresses[number] = address;
      ++users[number];
    }

    /// The last residual block takes the place of this one.
    void remove(std::int64_t row) {
      const std::int32_t number = std::exchange(chosen[row], chosen.back());
      chosen.pop_back();
      if (--users[number] > 0) return;
      numbers.erase(std::exchange(addresses[number], nullptr));
      unused.push_back(number);
    }

    /// Null for a block that no residual block reads any more, and that may have been freed.
    std::vector<const double*> addresses;
    std::vector<std::int32_t> users;
    std::vector<std::int32_t> unused;
    std::unordered_map<const double*, std::int32_t> numbers;
    std::vector<std::int32_t> chosen;
  };

  class Cost final : public ceres::CostFunction {
   public:
    explicit Cost(CeresResiduals& owner) : owner_(&owner), number_(std::ssize(owner.costs_)) {
      owner.costs_.push_back(this);
      set_num_residuals(owner.residual_count_);
      for (std::size_t i = 0; i < owner.blocks_.size(); ++i)
        mutable_parameter_block_sizes()->push_back(static_cast<std::int32_t>(owner.tables_[i].shape.element_count()));
    }

    Cost(const Cost&) = delete;
    Cost& operator=(const Cost&) = delete;
    /// The last residual block takes this one's row in every table.
    ~Cost() override {
      if (owner_ == nullptr) return;
      for (Blocks& blocks : owner_->blocks_) blocks.remove(number_);
      for (Table& table : std::span(owner_->tables_).subspan(owner_->blocks_.size())) table.remove(number_);
      owner_->costs_[number_] = owner_->costs_.back();
      owner_->costs_[number_]->number_ = number_;
      owner_->costs_.pop_back();
      owner_->results_.resize(0);
    }

    void forget_owner() { owner_ = nullptr; }

    bool Evaluate(const double* const* parameters, double* residuals, double** jacobians) const override {
      if (owner_ == nullptr) return false;
      if (is_prepared(parameters, jacobians != nullptr))
        return copy_out(owner_->results_, number_, residuals, jacobians);
      std::vector<Tensor> arguments;
      for (const Table& table : owner_->tables_) {
        const std::size_t i = arguments.size();
        arguments.push_back(i < owner_->blocks_.size() ? Tensor::view(parameters[i], table.shape)
                                                       : table.rows(number_, 1).reshape(table.shape));
      }
      Outputs own;
      return owner_->call(owner_->one_.at(jacobians != nullptr ? 1 : 0), arguments, 1, own) &&
             copy_out(own, 0, residuals, jacobians);
    }

   private:
    /// Ceres may ask for other parameters than it has prepared, as its gradient checker does.
    bool is_prepared(const double* const* parameters, bool needs_jacobians) const {
      if (owner_->results_.size() <= (needs_jacobians ? 1U : 0U)) return false;
      for (const auto& [variable, version] : owner_->versions_) {
        if (variable.version() != version) return false;
      }
      for (std::size_t i = 0; i < owner_->blocks_.size(); ++i) {
        const std::size_t bytes = parameter_block_sizes()[i] * sizeof(double);
        if (std::memcmp(parameters[i], &owner_->tables_[i].bytes[owner_->blocks_[i].chosen[number_] * bytes], bytes) !=
            0)
          return false;
      }
      return true;
    }

    bool copy_out(const Outputs& results, std::int64_t row, double* residuals, double** jacobians) const {
      const auto copy = [&](std::size_t result, std::int64_t count, double* to) {
        if (to != nullptr) std::copy_n(results[result].data<double>().data() + row * count, count, to);
      };
      copy(0, num_residuals(), residuals);
      for (std::size_t i = 0; jacobians != nullptr && i < owner_->blocks_.size(); ++i)
        copy(i + 1, std::int64_t{num_residuals()} * parameter_block_sizes()[i], jacobians[i]);
      return true;
    }

    CeresResiduals* owner_;
    std::int64_t number_;
  };

  /// An error, such as that of a singular matrix, tells Ceres to try another point. It must not be thrown, since Ceres
  /// may have called from a thread of its own.
  bool call(const Function& compiled, const std::vector<Tensor>& arguments, std::int64_t blocks, Outputs& outputs) {
    try {
      compiled.call_into(outputs, std::vector<Argument>(arguments.begin(), arguments.end()));
      if (outputs[0].size() == blocks * residual_count_) return true;
      throw ShapeError("CeresResiduals: a shared variable has changed the number of residuals in a block");
    } catch (const Error& error) {
      const std::scoped_lock lock(error_mutex_);
      last_error_ = error.what();
      return false;
    }
  }

  /// Without and with the Jacobians: for one residual block, and for all.
  std::array<Function, 2> one_;
  std::array<Function, 2> all_;
  /// The parameters as they were last prepared, and then the data.
  std::vector<Table> tables_;
  std::vector<Blocks> blocks_;
  /// The formula's shared variables, and the version of each that was last prepared.
  std::vector<std::pair<Shared, std::uint64_t>> versions_;
  int residual_count_ = 0;
  /// By row of the tables.
  std::vector<Cost*> costs_;
  Outputs results_;
  Outputs spare_;
  mutable std::mutex error_mutex_;
  std::string last_error_;
};

}  // namespace kroton
