#include "graph/lasting_text.h"

#include <set>

#include "graph/shared/lock_set.h"

namespace kroton {

const std::string& lasting_text(const std::string& text) {
  const auto lock = lock_annotations();
  static auto* const texts = new std::set<std::string>;
  return *texts->insert(text).first;
}

}  // namespace kroton
