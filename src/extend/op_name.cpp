#include "extend/op_name.h"

#include <algorithm>

#include "graph/diagnostics.h"
#include "graph/lasting_text.h"

namespace kroton {

std::string_view lasting_op_name(const std::string& name) {
  const auto is_allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  };
  if (name.empty() || !std::ranges::all_of(name, is_allowed))
    reject<ValueError>("an op's name is made of letters, digits and underscores, unlike '{}'", name);
  return lasting_text(name);
}

}  // namespace kroton
