#include "graph/site.h"

#include <utility>

namespace kroton {
namespace {

thread_local const Origin* open_origin = nullptr;
thread_local std::vector<std::int64_t> noted_steps;

}  // namespace

Site::Site(Location where, std::string_view operation)
    : Site(open_origin != nullptr ? *open_origin : Origin{where, operation}) {}

Site::Site(const Origin& origin) : origin_(origin), outer_(std::exchange(open_origin, &origin_)) {}

Site::~Site() { open_origin = outer_; }

Origin Site::current() { return open_origin != nullptr ? *open_origin : Origin{}; }

StepNote::StepNote(std::span<const std::int64_t> steps) : outer_count_(noted_steps.size()) {
  noted_steps.insert(noted_steps.end(), steps.begin(), steps.end());
}

StepNote::~StepNote() { noted_steps.resize(outer_count_); }

std::span<const std::int64_t> StepNote::current() { return noted_steps; }

Variable make_node(std::shared_ptr<const Op> op, std::vector<Variable> inputs) {
  return {std::make_shared<const Apply>(std::move(op), std::move(inputs), Site::current()), 0};
}

}  // namespace kroton
