#pragma once

// What a call does beyond computing: it prints, and passes on the exceptions of a user's callbacks.

#include <exception>

namespace kroton {

/// While one lives, `print` ops on this thread say nothing, and effects are replayed. It is for runs that repeat a call
/// in order to check it.
class Silence {
 public:
  Silence();
  Silence(const Silence&) = delete;
  Silence& operator=(const Silence&) = delete;
  ~Silence();

  static bool is_on();

 private:
  bool was_silent_;
};

/// Carries what a user's callback threw to the end of the call, so that nothing on the way takes it for Kroton's own.
struct CallbackFailure : std::exception, std::nested_exception {};

}  // namespace kroton
