#pragma once

// What a call does beyond computing: it prints, and passes on the exceptions of a user's callbacks.

#include <exception>

namespace kroton {

/// While a `Silence` exists, `print` ops on this thread print nothing, and effects replay their recorded answers. It is
/// for runs that repeat a call in order to check it.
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

/// Carries an exception from a user's callback to the end of the call, so that no handler on the way mistakes it for
/// one of Kroton's own errors.
struct CallbackFailure : std::exception, std::nested_exception {};

}  // namespace kroton
