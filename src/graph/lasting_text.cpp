#include "graph/lasting_text.h"

#include <mutex>
#include <set>

namespace kroton {

const std::string& lasting_text(const std::string& text) {
  static std::mutex mutex;
  static auto* const texts = new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  return *texts->insert(text).first;
}

}  // namespace kroton
