#pragma once

// The builder in which the algorithms are written. An algorithm is written once, for one matrix, and the builder
// decides where vectors and threads go:
//
// - If the matrices are *small*, each lane of a vector takes a matrix of its own, in the task's local memory. Every
//   variable then has a value in each lane.
// - Otherwise vectors run along the loops that the algorithm marks with `along`. Tasks take whole matrices if there are
//   several. For a lone large matrix they take the units of the algorithm's `parallel` loops.

#include "codegen/ir/procedure.h"
#include "codegen/linalg/matrix.h"
#include "codegen/schedule/nest_builder.h"

namespace kroton::codegen {

class MatrixCode {
 public:
  using Body = std::function<void(Scalar)>;
  /// The rows of every `scratch` are padded to a multiple of this.
  static constexpr int row_multiple = 8;

  MatrixCode(const Procedure& procedure, const ScheduleContext& context);
  /// Adds the steps for the whole batch to the program.
  void build();

  bool is_small() const { return procedure_.lanes > 0; }
  bool is_unrolled() const { return is_unrolled_; }
  bool is_threaded() const { return is_threaded_; }
  const Target& target() const { return context_.target; }
  /// The lanes of the statements that are being written, and those of a full vector.
  int width() const { return width_; }
  int lanes() const { return lanes_; }
  /// The number of columns in a panel of a blocked algorithm.
  int block() const { return lanes_ > 1 ? 32 : row_multiple; }

  Scalar integer(std::int64_t value) const { return pool_.integer(value); }
  Scalar real(double value) const { return pool_.constant(dtype_, value); }
  double epsilon() const;

  Matrix input(int number) const;
  Matrix result(int number) const;
  bool needs(int result) const { return procedure_.results[result].is_needed; }

  /// Row-major memory that lasts while one matrix is worked on. Unless the matrices are small, each row has room for
  /// whole blocks.
  Matrix scratch(ScalarOrNumber rows, ScalarOrNumber columns);
  /// The same for a vector, with room for one more block.
  Matrix scratch_vector(ScalarOrNumber count) { return vector_of(dtype_, count); }
  Matrix scratch_integers(ScalarOrNumber count) { return vector_of(DType::Int64, count); }
  /// A square block that belongs to the present task.
  Matrix local_block();

  /// A new variable. No variable lasts across the start or the end of `steps` or `parallel`.
  Scalar let(Scalar value);
  /// Assigns to a variable or an element.
  void set(Scalar place, ScalarOrNumber value) { set({{place, value}}); }
  /// Computes all the values first.
  void set(const std::vector<std::pair<Scalar, ScalarOrNumber>>& assignments);
  /// `set` for as many vectors as they have lanes. Place number i gets lane i of every value.
  void set_transposed(const std::vector<std::pair<Scalar, Scalar>>& assignments);

  void loop(ScalarOrNumber begin, ScalarOrNumber end, const Body& body) { loop(begin, end, 1, body); }
  void loop(ScalarOrNumber begin, ScalarOrNumber end, int step, const Body& body);
  /// Runs the body, at most `limit` times, until the condition that it returns holds in no lane.
  void repeat_while(int limit, const std::function<Scalar(Scalar round)>& body);
  /// Runs the body if the condition holds in any lane.
  void when(Scalar condition, const NestBuilder::Body& body) { nest_.when_any(width_, condition, body); }

  /// A loop whose iterations are independent, and may be the lanes of a vector.
  void along(ScalarOrNumber begin, ScalarOrNumber end, const Body& body) { cover(begin, end, lanes_, body); }
  /// For each of some lists of terms, the terms combined along a range.
  std::vector<Scalar> reduce_each(Combine how, ScalarOrNumber begin, ScalarOrNumber end,
                                  const std::function<std::vector<Scalar>(Scalar)>& terms);
  Scalar reduce(Combine how, ScalarOrNumber begin, ScalarOrNumber end, const std::function<Scalar(Scalar)>& term);
  Scalar dot(const Matrix& a, const Matrix& b);

  /// A loop that may have `parallel` loops inside it. No other loop or condition may.
  void steps(Scalar count, const Body& body);
  /// A loop whose units may run on different threads. `work` is roughly its number of multiply-adds. Within a unit,
  /// both of these are plain loops.
  void parallel(Scalar count, Scalar work, const Body& body);

  // The rest is only for matrices that are not small.

  /// Writes the body with vectors of this many lanes. The body gets the number of the lane.
  void in_lanes(int lanes, const Body& body);
  /// Combines the lanes of a variable that `in_lanes` has made.
  Scalar combine_lanes(Combine how, Scalar variable);
  /// For the register tiles.
  NestBuilder& nest() { return nest_; }

 private:
  Scalar work_of_one() const;
  void build_in_lanes(Scalar count);
  void write_for(Scalar number);
  void end_nest(Scalar tasks, bool is_tiny = false);
  void cover(ScalarOrNumber begin, ScalarOrNumber end, int lanes, const Body& body);
  Matrix allocate(DType dtype, Scalar rows, Scalar columns, Scalar row_stride, Scalar size);
  Matrix vector_of(DType dtype, ScalarOrNumber count);
  Scalar own_lane() const { return width_ > 1 ? nest_.lane() : integer(0); }

  const Procedure& procedure_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  NestBuilder nest_;
  DType dtype_;
  int lanes_;
  int width_ = 1;
  bool is_unrolled_ = false;
  bool is_threaded_ = false;
  /// The present matrix's row-major number in the batch.
  Scalar number_;
  /// How many tasks need scratch memory of their own.
  Scalar tasks_;
  std::vector<BufferId> scratch_;
};

}  // namespace kroton::codegen
