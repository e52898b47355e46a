#pragma once

// Loops and branches, which run as native code and have derivatives of every order.

#include <kroton/variable.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

namespace kroton {

/// The greatest depth to which loops and branches may be nested.
inline constexpr int max_nesting = 256;

/// A tensor that a scan goes through along its first axis.
struct ScanSequence {
  /// The body gets one row for each tap. With the taps `{-1, 0}`, the first step gets rows 0 and 1, the second step
  /// gets rows 1 and 2, and so on.
  ScanSequence(Variable rows, std::vector<int> offsets = {0}) : values(std::move(rows)), taps(std::move(offsets)) {}

  Variable values;
  std::vector<int> taps;
};

/// A value that each step passes to the next step. Its dtype and shape stay the same.
struct ScanState {
  template <std::convertible_to<Variable> T>
  ScanState(const T& first) : initial(first) {}
  /// The body gets one value for each tap: `{-2, -1}` gives the values of two steps ago and of one step ago.
  /// `history` has a row for each step that the earliest tap looks back, oldest first.
  ScanState(Variable history, std::vector<int> offsets) : initial(std::move(history)), taps(std::move(offsets)) {}

  Variable initial;
  std::vector<int> taps;
};

struct ScanOptions {
  List<ScanSequence> sequences{};
  List<ScanState> states{};
  /// The number of steps: an integer scalar, which may be less than the length of the sequences. If it is undefined,
  /// the sequences or `until` decide the number of steps.
  Variable steps{};
  /// Take the sequences from their ends. Results are still in the order of the steps.
  bool go_backwards = false;
  /// Gradients go back through only this many of the last steps.
  std::optional<std::int64_t> truncate_gradient{};
  /// The gradient stores the states only once in this many steps, and recomputes the steps in between.
  std::optional<std::int64_t> checkpoint_every{};
};

/// A list of a scan's variables. An index past the end is an IndexError.
class ScanValues : public Variables {
 public:
  /// `kind` is the list's name in that error, and must outlive the list.
  explicit ScanValues(const char* kind, const std::vector<Variable>& values = {}) : Variables(values), kind_(kind) {}

  const Variable& operator[](std::size_t index) const;

 private:
  const char* kind_;
};

/// The argument of a scan's body. The body may also use any variable from outside the scan.
struct ScanStep {
  /// This step's rows, in the order of the sequences, and within a sequence in the order of its taps.
  ScanValues slices{"slices"};
  /// The states' values before this step, in the order of the states and of their taps.
  ScanValues states{"states"};
  /// The step's number, as an int64 that counts from 0.
  Variable number;
};

/// What a scan's body returns.
struct StepResults {
  /// The next value of each state in `ScanOptions::states`.
  Variables next{};
  /// Values to stack over the steps.
  Variables collect{};
  /// An optional scalar. The scan ends after the first step in which it is true.
  Variable until{};
};

struct ScanResults {
  /// Each state's value after every step, along a new first axis.
  ScanValues states{"states"};
  /// Each `collect` value of every step, along a new first axis.
  ScanValues collected{"collected values"};
  /// Each state's value after the last step, or its initial value if there was no step.
  ScanValues last{"states"};
  /// How many steps were taken.
  Variable steps;
};

/// A loop. `body` is called once, to build the graph of a step.
ScanResults scan(const ScanOptions& options, const std::function<StepResults(const ScanStep&)>& body,
                 Location where = Location::current());

/// `f` of each row, stacked.
Variable map(const std::function<Variable(const Variable& row)>& f, const Operand& sequence);

using Folder = std::function<Variable(const Variable& so_far, const Variable& row)>;
/// `f(f(f(initial, row 0), row 1), ...)`
Variable foldl(const Folder& f, const Operand& sequence, const Variable& initial);
/// Like `foldl`, but from the last row to the first.
Variable foldr(const Folder& f, const Operand& sequence, const Variable& initial);

/// Chooses one of two lists of values by a scalar condition. Work that only the other list needs does not run, and
/// neither do its derivatives. `if_true[i]` and `if_false[i]` must have the same rank. They are promoted to one dtype,
/// and may differ in shape.
std::vector<Variable> ifelse(const Operand& condition, const Variables& if_true, const Variables& if_false);

inline std::vector<Variable> ifelse(const Operand& condition, std::initializer_list<Variable> if_true,
                                    std::initializer_list<Variable> if_false) {
  return ifelse(condition, Variables(if_true), Variables(if_false));
}

inline Variable ifelse(const Operand& condition, const Variable& if_true, const Variable& if_false) {
  return ifelse(condition, Variables(if_true), Variables(if_false)).front();
}

}  // namespace kroton
