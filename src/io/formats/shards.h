#pragma once

// Weights as Hugging Face ships them: one safetensors file, or several shards with an index in JSON.

#include <deque>
#include <filesystem>

#include "io/formats/safetensors_header.h"

namespace kroton::io {

/// The open files behind a path, and one merged header for all of them.
class Shards {
 public:
  /// `path` is a safetensors file, an index whose name ends in ".json", or a folder that holds either of those under
  /// the name that Hugging Face gives it.
  explicit Shards(const std::filesystem::path& path);

  /// The only file, or the index.
  const Input& file() const { return files_.front(); }
  /// The header's tensors can be read only while this object lives.
  SafetensorsHeader& header() { return header_; }

 private:
  void read_index(const std::filesystem::path& folder);

  std::deque<InputFile> files_;
  SafetensorsHeader header_;
};

}  // namespace kroton::io
