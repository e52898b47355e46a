#pragma once

// Weights as Hugging Face ships them: one safetensors file, or several shards with an index in JSON.

#include <deque>
#include <filesystem>

#include "io/formats/safetensors_header.h"

namespace kroton::io {

/// The open files behind a path, and one header for them all.
class Shards {
 public:
  /// A safetensors file, an index whose name ends in ".json", or a folder that has one under Hugging Face's name.
  explicit Shards(const std::filesystem::path& path);

  /// The only file, or the index.
  const Input& file() const { return files_.front(); }
  /// Its tensors can be read while this object lives.
  SafetensorsHeader& header() { return header_; }

 private:
  void read_index(const std::filesystem::path& folder);

  std::deque<InputFile> files_;
  SafetensorsHeader header_;
};

}  // namespace kroton::io
