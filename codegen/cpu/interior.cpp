#include "codegen/cpu/interior.h"

#include <algorithm>

#include "codegen/ir/analysis.h"
#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {
namespace {

class InteriorFolder {
 public:
  InteriorFolder(ScalarPool& pool, int axis, std::int64_t begin, std::int64_t end)
      : axis_(axis), at_first_(at(pool.integer(begin))), at_last_(at(pool.integer(end - 1))) {}

  Scalar fold(Scalar node) {
    using enum Opcode;
    const Opcode opcode = node.opcode();
    const bool compares = opcode == Lt || opcode == Le || opcode == Eq || opcode == Ne;
    if (!compares || node.axes() != axis_bit(axis_) || node.reads_memory()) return node;
    const Scalar a = as_signed(node.operand(0));
    const Scalar b = as_signed(node.operand(1));
    if (a.dtype() != DType::Int64 || b.dtype() != DType::Int64) return node;
    const bool may_wrap = node.operand(0).dtype() == DType::UInt64 && (sign_of(a) == 0 || sign_of(b) == 0);
    return sign_of(a - b) == 0 || may_wrap ? node : at_first_(node);
  }

 private:
  ScalarRewriter at(Scalar position) const {
    std::vector<Scalar> positions(axis_ + 1);
    positions[axis_] = position;
    return index_replacer(std::move(positions));
  }

  static Scalar as_signed(Scalar x) {
    if (x.dtype() != DType::UInt64) return x;
    return x.is_constant() ? cast(x, DType::Int64) : x.opcode() == Opcode::Cast ? x.operand(0) : x;
  }

  /// 0 unless it is known to have one sign all the way. A long stride could wrap around.
  int sign_of(Scalar x) {
    constexpr std::int64_t max_stride = 1024;
    constexpr std::int64_t max_value = std::int64_t{1} << 60;
    const std::optional<Scalar> stride = stride_along(x, axis_);
    const auto is_within = [](std::optional<std::int64_t> value, std::int64_t limit) {
      return value && -limit <= *value && *value <= limit;
    };
    if (!stride || !is_within(stride->as_integer(), max_stride)) return 0;
    const std::optional<std::int64_t> first = at_first_(x).as_integer();
    const std::optional<std::int64_t> last = at_last_(x).as_integer();
    if (!is_within(first, max_value) || !is_within(last, max_value)) return 0;
    return std::min(*first, *last) > 0 ? 1 : std::max(*first, *last) < 0 ? -1 : 0;
  }

  int axis_;
  ScalarRewriter at_first_;
  ScalarRewriter at_last_;
};

}  // namespace

std::vector<Store> stores_within(const Kernel& kernel, int axis, std::int64_t begin, std::int64_t end) {
  InteriorFolder folder(kernel.pool(), axis, begin, end);
  ScalarRewriter fold([&](Scalar node) { return folder.fold(node); }, [](Scalar x) { return x.axes() != 0; });
  std::vector<Store> stores = kernel.stores;
  bool has_changed = false;
  for (Store& store : stores) {
    has_changed = has_changed || !fold(store.value).is(store.value);
    store.value = fold(store.value);
  }
  return has_changed ? stores : std::vector<Store>();
}

}  // namespace kroton::codegen
