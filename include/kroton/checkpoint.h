#pragma once

// Saving and loading the values of shared variables, in safetensors files. Saving is atomic. Loading is all or nothing:
// a file that does not fit is a FormatError that lists the differences, and no variable changes.

#include <kroton/shared.h>

#include <concepts>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>

namespace kroton {

/// A model, an optimiser, `RandomStreams`, or a class of your own whose `state()` gives shared variables.
template <class T>
concept HasState = requires(const T& owner) { NamedList(owner.state()); };

/// A parameter type that accepts a `HasState` object, one shared variable, or a list of shared variables with or
/// without names.
class StateList : public NamedList {
 public:
  template <HasState Owner>
  StateList(const Owner& owner) : NamedList(owner.state()) {}
  template <std::ranges::input_range Range>
    requires(!HasState<Range> && std::convertible_to<std::ranges::range_reference_t<const Range>, Named>)
  StateList(const Range& variables) : NamedList(variables) {}
  StateList(std::initializer_list<Named> variables) : NamedList(variables) {}
  StateList(const Shared& variable) : NamedList{Named(variable)} {}
};

/// Returns a tensor's new name, or an empty string to leave the tensor out.
using TensorRenamer = std::function<std::string(const std::string& name)>;

struct SaveStateOptions {
  /// Your own notes, such as the epoch.
  std::map<std::string, std::string> metadata{};
  /// Maps a variable's name to its name in the file.
  TensorRenamer rename{};
};

struct LoadStateOptions {
  /// Accept a file that lacks some variables. Those variables keep their values.
  bool allow_missing = false;
  /// Accept a file with tensors that match no variable. Those tensors are not read, and may have any dtype.
  bool allow_extra = false;
  /// These variables take the shapes that the file gives. Every other variable must already have the file's shape.
  List<Shared> resizable{};
  /// Maps a name in the file to a variable's name.
  TensorRenamer rename{};
};

struct LoadedState {
  std::map<std::string, std::string> metadata;
  /// The names of the variables that `allow_missing` let pass, and of the tensors that `allow_extra` let pass.
  std::vector<std::string> missing;
  std::vector<std::string> extra;
};

/// Writes what PyTorch calls a state_dict: the parameters and the buffers, and not the states of random streams.
void save_weights(const std::filesystem::path& file, const StateList& model, const SaveStateOptions& options = {});
/// Reads a file from `save_weights`, a state_dict that PyTorch saved, or the group "model" of a checkpoint. A tensor
/// may have any dtype that converts to its variable's dtype without loss. `file` may also be Hugging Face's index of
/// shards, or a model's folder.
LoadedState load_weights(const std::filesystem::path& file, const StateList& model,
                         const LoadStateOptions& options = {});

/// A part of a checkpoint: `{"model", model}`. The name must not contain a slash.
struct CheckpointGroup {
  std::string name;
  StateList state;
};

/// Writes everything that a run needs to resume as if it had never stopped. Each tensor is named "group/variable". The
/// file has a checksum, which loading checks.
void save_checkpoint(const std::filesystem::path& file, const std::vector<CheckpointGroup>& groups,
                     const SaveStateOptions& options = {});
LoadedState load_checkpoint(const std::filesystem::path& file, const std::vector<CheckpointGroup>& groups,
                            const LoadStateOptions& options = {});

/// Shorthand for a checkpoint with the two groups "model" and "optimizer".
void save_checkpoint(const std::filesystem::path& file, const HasState auto& model, const HasState auto& optimizer,
                     const SaveStateOptions& options = {}) {
  save_checkpoint(file, {{"model", model}, {"optimizer", optimizer}}, options);
}
LoadedState load_checkpoint(const std::filesystem::path& file, const HasState auto& model,
                            const HasState auto& optimizer, const LoadStateOptions& options = {}) {
  return load_checkpoint(file, {{"model", model}, {"optimizer", optimizer}}, options);
}

}  // namespace kroton
