// `CallSite`, the public wrapper of `Site`, with which a user's own function names itself in errors.

#include <kroton/call_site.h>

#include "graph/diagnostics.h"
#include "graph/site.h"

namespace kroton {

CallSite::CallSite(Location where, std::string_view operation)
    : site_(std::make_unique<const Site>(where, operation)) {}

CallSite::~CallSite() = default;

std::string CallSite::message(std::string_view text) { return at_current_site(text); }

std::string CallSite::describe(const Variable& variable) { return kroton::describe(variable); }

}  // namespace kroton
