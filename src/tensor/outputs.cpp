// `Outputs`, the list of tensors that a call returns. A short list is stored inline, so that it needs no allocation.

#include <fmt/format.h>
#include <kroton/outputs.h>

#include <algorithm>
#include <ostream>
#include <utility>

namespace kroton {

// Every tensor outside [begin(), end()) is empty, so growing the list never has to clear a tensor.

Outputs& Outputs::operator=(Outputs&& other) noexcept {
  if (this == &other) return *this;
  const std::size_t in_use = std::min(std::max(size_, other.size_), inline_count);
  std::move(other.few_.begin(), other.few_.begin() + in_use, few_.begin());
  many_ = std::exchange(other.many_, {});
  size_ = std::exchange(other.size_, 0);
  return *this;
}

void Outputs::change_size(std::size_t size) {
  if (size > inline_count) {
    many_.resize(size);
    if (size_ <= inline_count) std::move(few_.begin(), few_.begin() + size_, many_.begin());
  } else if (size_ > inline_count) {
    std::move(many_.data(), many_.data() + size, few_.begin());
    many_.clear();
  } else {
    for (std::size_t i = size; i < size_; ++i) few_[i] = Tensor();
  }
  size_ = size;
}

void Outputs::throw_out_of_range(std::size_t index) const {
  throw IndexError(fmt::format("there is no output {}: the call returned {}", index, size_));
}

std::ostream& operator<<(std::ostream& out, const Outputs& outputs) {
  for (const Tensor& output : outputs) out << (&output == outputs.begin() ? "" : "\n") << output;
  return out;
}

}  // namespace kroton
