#include "extend/op_name.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "graph/diagnostics.h"

namespace kroton {

std::string_view lasting_op_name(const std::string& name) {
  const auto is_allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  };
  if (name.empty() || !std::ranges::all_of(name, is_allowed))
    reject<ValueError>("an op's name is made of letters, digits and underscores, unlike '{}'", name);
  static std::mutex mutex;
  static std::set<std::string> names;
  const std::scoped_lock lock(mutex);
  return *names.insert(name).first;
}

}  // namespace kroton
