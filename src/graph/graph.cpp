// The graph's basic classes: `Type`, `Op`, `Apply` and `Variable`.

#include <kroton/graph.h>

#include <iterator>
#include <ostream>

#include "graph/diagnostics.h"
#include "graph/shared/lock_set.h"
#include "graph/site.h"

namespace kroton {

std::string to_string(const Type& type) {
  std::vector<std::string> extents;
  for (const std::int64_t extent : type.shape) extents.push_back(extent == unknown ? "?" : std::to_string(extent));
  return fmt::format("{}[{}]", type.dtype, join(extents));
}

std::ostream& operator<<(std::ostream& out, const Type& type) { return out << to_string(type); }

std::string Op::format(std::span<const std::string> inputs) const {
  const std::string extra = attributes();
  return fmt::format("{}({}{}{})", name(), join(inputs), extra.empty() || inputs.empty() ? "" : ", ", extra);
}

Apply::Apply(std::shared_ptr<const Op> op, std::vector<Variable> inputs, Origin origin)
    : op_(std::move(op)), inputs_(std::move(inputs)), origin_(origin) {
  const Site site(origin_);
  types_ = op_->result_types(inputs_);
  for (const Variable& input : inputs_) {
    for (const Op* loop : input.node().open_loops_) {
      if (std::ranges::count(open_loops_, loop) == 0) open_loops_.push_back(loop);
    }
  }
  op_->bind_loops(open_loops_);
}

Variable Apply::output(int index) const {
  if (index < 0 || index >= output_count())
    reject<IndexError>("{} has {} results, so none has the index {}", op_->name(), output_count(), index);
  return {shared_from_this(), index};
}

std::vector<Variable> Apply::outputs() const {
  std::vector<Variable> all;
  for (int i = 0; i < output_count(); ++i) all.push_back(output(i));
  return all;
}

Apply::~Apply() {
  // Freeing the inputs here would recurse as deep as the graph. So would freeing an op that holds a graph, as a shared
  // variable holds its default update. Nested destructors therefore hand their inputs and ops to the outermost
  // destructor, which frees them in a loop.
  struct Unreleased {
    std::vector<Variable> variables;
    std::vector<std::shared_ptr<const Op>> ops;
  };
  thread_local Unreleased* outermost = nullptr;
  if (outermost != nullptr) {
    std::ranges::move(inputs_, std::back_inserter(outermost->variables));
    outermost->ops.push_back(std::move(op_));
    return;
  }
  Unreleased unreleased{std::move(inputs_), {}};
  outermost = &unreleased;
  op_ = nullptr;
  const auto release_last = [](auto& list) {
    const auto last = std::move(list.back());
    list.pop_back();
  };
  while (!unreleased.variables.empty() || !unreleased.ops.empty()) {
    if (unreleased.ops.empty()) {
      release_last(unreleased.variables);
    } else {
      release_last(unreleased.ops);
    }
  }
  outermost = nullptr;
}

std::shared_ptr<const Apply> Apply::with_inputs(std::vector<Variable> inputs) const {
  auto node = std::make_shared<const Apply>(op_, std::move(inputs), origin_);
  const auto lock = lock_annotations();
  node->names_ = names_;
  return node;
}

const Apply& Variable::node() const {
  if (node_ == nullptr) reject<GraphError>("a default-constructed Variable is used before it is assigned");
  return *node_;
}

const Apply* Variable::owner() const { return node().inputs().empty() ? nullptr : node_.get(); }

const Type& Variable::type() const { return node().types_[index_]; }

std::string Variable::name() const {
  const Apply& own = node();
  const auto lock = lock_annotations();
  return own.names_.empty() ? std::string() : own.names_[index_];
}

Variable Variable::named(std::string name) const {
  const Apply& own = node();
  const auto lock = lock_annotations();
  own.names_.resize(own.types_.size());
  own.names_[index_] = std::move(name);
  return *this;
}

}  // namespace kroton
