#include "ops/control/all_members.h"

#include <kroton/reductions.h>

#include "ops/core/pass_through.h"
#include "ops/core/unique_op.h"

namespace kroton {
namespace {

class AllMembers final : public PassThrough {
 public:
  std::string_view name() const override { return "all_members"; }
  std::vector<Batched> batch(const Batching& batching) const override {
    return {{for_all_members(all(batching.inputs[0])), false}};
  }
};

}  // namespace

Variable for_all_members(const Variable& holds) { return apply<AllMembers>({holds}); }
bool is_for_all_members(const Apply& node) { return is_op(node, "all_members"); }

}  // namespace kroton
