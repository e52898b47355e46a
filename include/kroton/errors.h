#pragma once

// The exceptions that Kroton throws, one type for each kind of failure.

#include <stdexcept>

namespace kroton {

/// The base of every exception that Kroton throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wrong dtype, rank or number of arguments.
class TypeError : public Error {
 public:
  using Error::Error;
};

/// Extents that do not fit together.
class ShapeError : public Error {
 public:
  using Error::Error;
};

/// An index out of range.
class IndexError : public Error {
 public:
  using Error::Error;
};

/// A value that an operation has no answer for, such as an integer divisor of zero or an unknown setting.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// A graph that cannot be made into a function, because of a missing or unused input or two updates of one variable,
/// for example.
class GraphError : public Error {
 public:
  using Error::Error;
};

/// A derivative that does not exist.
class GradientError : public Error {
 public:
  using Error::Error;
};

/// A tensor or a workspace that needs more memory than there is.
class MemoryError : public Error {
 public:
  using Error::Error;
};

/// A frozen function was called with shapes that it has no code for.
class CompilationError : public Error {
 public:
  using Error::Error;
};

/// Debug mode found that native code and the reference evaluator disagree.
class MismatchError : public Error {
 public:
  using Error::Error;
};

/// `nan_guard` found a NaN or an infinity among a call's results.
class NonFiniteError : public Error {
 public:
  using Error::Error;
};

/// A file could not be read or written, or a helper program could not be run.
class IoError : public Error {
 public:
  using Error::Error;
};

/// A file is damaged, has another format or a newer version, or does not fit the variables that it is loaded into.
class FormatError : public IoError {
 public:
  using IoError::IoError;
};

/// A function cannot be exported with the given options.
class ExportError : public Error {
 public:
  using Error::Error;
};

/// There is no GPU, or the GPU's driver or one of its libraries is missing or has failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A fault in Kroton itself, never in the user's program.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace kroton
