#pragma once

// `Module`, the base class of layers and models, which lists their parameters and other state by name.

#include <kroton/random.h>
#include <kroton/shared.h>

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kroton::nn {

/// Which of its two graphs a layer builds. A phase has no default, so that nobody evaluates with dropout by accident.
enum class Phase : std::uint8_t { Training, Evaluation };
inline constexpr Phase training = Phase::Training;
inline constexpr Phase evaluation = Phase::Evaluation;

class Members;

/// A layer or a model that has parameters. A copy uses the same parameters as the original, which is how weights are
/// tied. `clone` makes a copy with parameters of its own.
class Module {
 public:
  virtual ~Module() = default;

  /// Names each member that is a module, a parameter or a buffer: `members.add("hidden", hidden)`.
  virtual void list(Members& members) = 0;

  /// The variables that training adjusts, in the order of `list`. A tied parameter appears once, under its first name.
  NamedList parameters() const;
  /// Everything that there is to save: the parameters, the buffers and the random streams' states.
  NamedList state() const;
  /// The number of elements in all the parameters.
  std::int64_t parameter_count() const;

 protected:
  Module() = default;
  Module(const Module&) = default;
  Module(Module&&) = default;
  Module& operator=(const Module&) = default;
  Module& operator=(Module&&) = default;
};

/// The list that `Module::list` fills. Two members with the same name are a ValueError.
class Members {
 public:
  void add(std::string_view name, Module& module);
  /// Adds the modules as "name.0", "name.1", ...
  template <std::derived_from<Module> M>
  void add(std::string_view name, std::vector<M>& modules) {
    for (std::size_t i = 0; i < modules.size(); ++i) add(std::string(name) + "." + std::to_string(i), modules[i]);
  }
  /// Adds a parameter. An undefined parameter, such as a bias that was not asked for, is left out.
  void add(std::string_view name, Shared& parameter);
  /// Adds state that no optimiser touches, such as a running mean.
  void add_buffer(std::string_view name, Shared& buffer);
  /// Adds a random stream. The stream's state appears in `state()`, and a clone gets a new stream that is spawned from
  /// this stream.
  void add_stream(std::string_view name, std::shared_ptr<RandomStreams>& stream);

  /// Implements `clone`, by giving `copy` variables of its own.
  static void detach(Module& copy, const Module& original, Location where);

 private:
  friend class Module;

  struct Entry {
    std::string name;
    bool is_parameter = false;
    /// One of these is null.
    Shared* variable = nullptr;
    std::shared_ptr<RandomStreams>* stream = nullptr;

    const Shared& state() const { return variable != nullptr ? *variable : (*stream)->state(); }
  };

  explicit Members(const Module& root);
  NamedList distinct(bool only_parameters) const;

  std::string prefix_;
  std::vector<Entry> entries_;
};

/// A copy of the model that has the same values in variables of its own. Parameters that are tied in the model are tied
/// within the clone. The clone has new random streams, from `RandomStreams::spawn`.
template <std::derived_from<Module> M>
M clone(const M& model, Location where = Location::current()) {
  M copy = model;
  Members::detach(copy, model, where);
  return copy;
}

}  // namespace kroton::nn
