#pragma once

#include <kroton/variable.h>

#include <memory>
#include <string>
#include <string_view>

namespace kroton {

class Site;

/// Makes a function of your own speak as one op. While this object lives, the nodes that its thread builds, and their
/// errors, name the caller's line and `operation`, which must outlive them. Of several, the outermost stands.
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

  /// A message for an error of your own: "model.cpp:42: swish: " and the text.
  static std::string message(std::string_view text);
  /// A variable as errors show it: "x (float32[?, 784])".
  static std::string describe(const Variable& variable);

 private:
  std::unique_ptr<const Site> site_;
};

}  // namespace kroton
