#include "ops/core/promotion.h"

#include <kroton/elementwise.h>

#include <optional>

#include "graph/leaves.h"

namespace kroton {
namespace {

int kind_of(DType dtype) {
  if (dtype == DType::Bool) return 0;
  return is_float(dtype) ? 2 : 1;
}

}  // namespace

DType common_dtype(std::span<const Variable> operands) {
  std::optional<DType> of_tensors;
  DType of_literals = DType::Bool;
  for (const Variable& operand : operands) {
    if (is_literal(operand)) {
      if (kind_of(operand.dtype()) > kind_of(of_literals) || operand.dtype() == DType::UInt64) {
        of_literals = is_float(of_literals) ? of_literals : operand.dtype();
      }
    } else {
      of_tensors = promote(of_tensors.value_or(DType::Bool), operand.dtype());
    }
  }
  return of_tensors && kind_of(*of_tensors) >= kind_of(of_literals) ? *of_tensors : of_literals;
}

DType float_for(DType dtype) { return promote(dtype, DType::Float32); }

Variable widened_for_totals(const Variable& x) {
  if (is_float(x.dtype())) return x;
  return cast(x, is_unsigned_integer(x.dtype()) ? DType::UInt64 : DType::Int64);
}

Variable float_or_float64(const Variable& x) { return is_float(x.dtype()) ? x : cast(x, DType::Float64); }

Variable promoted(const Variable& operand, DType dtype) {
  if (is_literal(operand)) {
    if (const auto converted = convert_literal(*constant_value(operand), dtype)) return converted_literal(*converted);
  }
  return cast(operand, dtype);
}

std::vector<Variable> promoted(std::vector<Variable> operands) {
  const DType dtype = common_dtype(operands);
  for (Variable& operand : operands) operand = promoted(operand, dtype);
  return operands;
}

Variable as_float64(const Variable& x) { return cast(x, DType::Float64); }

}  // namespace kroton
