#pragma once

// What the public class `RewriteRule` holds.

#include <kroton/rewrite.h>

#include "rewrite/rule.h"

namespace kroton {

struct RewriteRule::Impl {
  Rule rule;
};

}  // namespace kroton
