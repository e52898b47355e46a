#pragma once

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

/// Which of its two graphs a layer builds. It has no default, so that nobody evaluates with dropout by accident.
enum class Phase : std::uint8_t { Training, Evaluation };
inline constexpr Phase training = Phase::Training;
inline constexpr Phase evaluation = Phase::Evaluation;

class Members;

/// Something that has parameters. A copy shares them with the original, which is how weights are tied; see `clone`.
class Module {
 public:
  virtual ~Module() = default;

  /// Names each member that is a module, a parameter or a buffer: `members.add("hidden", hidden)`.
  virtual void list(Members& members) = 0;

  /// What training adjusts, in the order of `list`. A tied parameter comes once, under its first name.
  NamedList parameters() const;
  /// All that there is to save: the parameters, the buffers and the random streams' states.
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

/// What `Module::list` fills. Two members of one name are a ValueError.
class Members {
 public:
  void add(std::string_view name, Module& module);
  /// As "name.0", "name.1", ...
  template <std::derived_from<Module> M>
  void add(std::string_view name, std::vector<M>& modules) {
    for (std::size_t i = 0; i < modules.size(); ++i) add(std::string(name) + "." + std::to_string(i), modules[i]);
  }
  /// A parameter. An undefined one, such as a bias that was not asked for, is left out.
  void add(std::string_view name, Shared& parameter);
  /// State that no optimiser touches, such as a running mean.
  void add_buffer(std::string_view name, Shared& buffer);
  /// A random stream. Its state is in `state()`, and a clone gets a stream that is spawned from it.
  void add_stream(std::string_view name, std::shared_ptr<RandomStreams>& stream);

  /// The work of `clone`: gives `copy` variables of its own.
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

/// A model with the same values in variables of its own. What was tied stays tied, within the clone.
/// Its random streams are new ones, from `RandomStreams::spawn`.
template <std::derived_from<Module> M>
M clone(const M& model, Location where = Location::current()) {
  M copy = model;
  Members::detach(copy, model, where);
  return copy;
}

}  // namespace kroton::nn
