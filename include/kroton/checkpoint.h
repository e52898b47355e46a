#pragma once

// The values of shared variables, in safetensors files. Saving is atomic, and loading is all or nothing: a file that
// does not fit is a FormatError that lists the differences, and no variable changes.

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

/// A parameter that takes something that has state, a shared variable, or a list of them with or without names.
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

/// Gives another name for a tensor, or an empty one to leave it out.
using TensorRenamer = std::function<std::string(const std::string& name)>;

struct SaveStateOptions {
  /// Your own notes, such as the epoch.
  std::map<std::string, std::string> metadata{};
  /// From a variable's name to the file's.
  TensorRenamer rename{};
};

struct LoadStateOptions {
  /// A variable that the file lacks keeps its value.
  bool allow_missing = false;
  /// A tensor that no variable takes is not read, and may have any dtype.
  bool allow_extra = false;
  /// These take the file's shape. Any other must have it already.
  List<Shared> resizable{};
  /// From the file's name to a variable's.
  TensorRenamer rename{};
};

struct LoadedState {
  std::map<std::string, std::string> metadata;
  /// What `allow_missing` and `allow_extra` let pass.
  std::vector<std::string> missing;
  std::vector<std::string> extra;
};

/// Writes what PyTorch calls a state_dict: the parameters and the buffers, and not the states of random streams.
void save_weights(const std::filesystem::path& file, const StateList& model, const SaveStateOptions& options = {});
/// Reads that, PyTorch's own, or the group "model" of a checkpoint. A dtype may be one that converts without loss.
/// `file` may also be Hugging Face's index of shards, or a model's folder.
LoadedState load_weights(const std::filesystem::path& file, const StateList& model,
                         const LoadStateOptions& options = {});

/// A part of a checkpoint: `{"model", model}`. Its name has no slash.
struct CheckpointGroup {
  std::string name;
  StateList state;
};

/// Writes all that a run needs to go on as if it had never stopped. A tensor's name is "group/variable".
/// The file has a checksum, which loading checks.
void save_checkpoint(const std::filesystem::path& file, const std::vector<CheckpointGroup>& groups,
                     const SaveStateOptions& options = {});
LoadedState load_checkpoint(const std::filesystem::path& file, const std::vector<CheckpointGroup>& groups,
                            const LoadStateOptions& options = {});

/// The groups "model" and "optimizer".
void save_checkpoint(const std::filesystem::path& file, const HasState auto& model, const HasState auto& optimizer,
                     const SaveStateOptions& options = {}) {
  save_checkpoint(file, {{"model", model}, {"optimizer", optimizer}}, options);
}
LoadedState load_checkpoint(const std::filesystem::path& file, const HasState auto& model,
                            const HasState auto& optimizer, const LoadStateOptions& options = {}) {
  return load_checkpoint(file, {{"model", model}, {"optimizer", optimizer}}, options);
}

}  // namespace kroton
