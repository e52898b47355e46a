// Prints a tensor as nested lists, and abbreviates a large tensor as NumPy does.

#include <fmt/format.h>
#include <kroton/tensor.h>

#include <algorithm>
#include <cmath>
#include <ostream>

namespace kroton {
namespace {

/// As in NumPy, a tensor of up to 1000 elements is printed whole. A larger tensor shows 3 items at each end of an axis.
constexpr std::int64_t max_printed_elements = 1000;
constexpr std::int64_t items_at_both_ends = 6;

/// How many items of each axis to print. A tensor of many axes gets fewer, so that the text stays short.
std::int64_t items_per_axis(const Tensor& tensor) {
  if (tensor.size() <= max_printed_elements) return tensor.size();
  const auto printed_elements = [&](std::int64_t items) {
    std::int64_t count = 1;
    for (const std::int64_t extent : tensor.shape()) count *= std::min(extent, items);
    return count;
  };
  std::int64_t items = items_at_both_ends;
  while (printed_elements(items) > max_printed_elements) --items;
  return items;
}

class TensorPrinter {
 public:
  explicit TensorPrinter(const Tensor& tensor)
      : shape_(tensor.shape()), elements_(tensor.view().reshape({-1})), items_(items_per_axis(tensor)) {}

  std::string print() && {
    print_block(0, 0);
    return std::move(text_);
  }

 private:
  /// Prints the axes from `axis` inwards. `block` is the row-major index over the axes before `axis`.
  void print_block(int axis, std::int64_t block) {
    if (axis == shape_.ndim()) return print_element(block);
    const std::int64_t extent = shape_[axis];
    const std::int64_t gap_begin = (items_ + 1) / 2;
    const std::int64_t gap_end = extent - items_ / 2;
    text_ += '[';
    for (std::int64_t i = 0; i < extent; ++i) {
      if (i > 0) text_ += ", ";
      if (i == gap_begin && gap_begin < gap_end) {
        text_ += "...";
        i = gap_end - 1;
      } else {
        print_block(axis + 1, block * extent + i);
      }
    }
    text_ += ']';
  }

  void print_element(std::int64_t offset) {
    visit_dtype(elements_.dtype(), [&]<class T>(T) {
      const T value = elements_.at<T>({offset});
      // A NaN's sign means nothing, and differs between machines.
      text_ += std::isnan(value) ? "nan" : fmt::format("{}", value);
    });
  }

  Shape shape_;
  Tensor elements_;
  std::int64_t items_;
  std::string text_;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (tensor.device() != Device::Cpu) return to_string(tensor.copy());
  return tensor.size() == 0 ? "[]" : TensorPrinter(tensor).print();
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return out << to_string(tensor); }

}  // namespace kroton
