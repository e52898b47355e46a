#pragma once

// Lets errors from a function of your own name that function and its caller's line, as errors from Kroton's ops do.

#include <kroton/variable.h>

#include <memory>
#include <string>
#include <string_view>

namespace kroton {

class Site;

/// Makes a function of your own appear as one op in errors. While this object lives, each node that its thread builds
/// records the caller's line and `operation`, and the node's errors name both. `operation` must outlive those nodes. If
/// several `CallSite`s are nested, the outermost one counts.
///
///     Variable swish(const Operand& x) {
///       const CallSite site(x, "swish");
///       return x * sigmoid(x);
///     }
class CallSite {
 public:
  CallSite(Location where, std::string_view operation);
  CallSite(const Operand& operand, std::string_view operation) : CallSite(operand.where(), operation) {}
  CallSite(const CallSite&) = delete;
  CallSite& operator=(const CallSite&) = delete;
  ~CallSite();

  /// A message for an error of your own: `text`, after a prefix such as "model.cpp:42: swish: ".
  static std::string message(std::string_view text);
  /// A variable as errors show it: "x (float32[?, 784])".
  static std::string describe(const Variable& variable);

 private:
  std::unique_ptr<const Site> site_;
};

}  // namespace kroton
