#include "ops/effects/side_effects.h"

#include <utility>

namespace kroton {
namespace {

thread_local bool is_silent = false;

}  // namespace

Silence::Silence() : was_silent_(std::exchange(is_silent, true)) {}

Silence::~Silence() { is_silent = was_silent_; }

bool Silence::is_on() { return is_silent; }

}  // namespace kroton
