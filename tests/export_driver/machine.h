#pragma once

// Runs an export in a process of its own, natively or under QEMU.

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace kroton::testing {

/// A folder that lasts as long as the process.
const std::filesystem::path& work_folder();

/// An export named "f", linked with server.c and nothing else, and its memory. Trouble is a `std::runtime_error`.
class Machine {
 public:
  enum class Entry : std::uint8_t { Run, Measure, Prepare, Init };
  struct Call {
    Entry entry;
    std::int64_t first;
    std::int64_t second = 0;
    /// If not 0, the addresses of the pointers to a message and to a parallel-for.
    std::int64_t error_at = 0;
    std::int64_t threads_at = 0;
  };
  struct Reply {
    int status;
    std::string error;
    std::int64_t stack_used;
  };

  Machine(const std::string& target, const std::filesystem::path& object);

  /// Garbage, at no better alignment than is asked for, between bytes that must stay as they are.
  std::int64_t allocate(std::int64_t bytes, int alignment);
  std::span<std::byte> memory(std::int64_t address, std::int64_t bytes);
  std::int64_t integer_at(std::int64_t address);
  void set_integer(std::int64_t address, std::int64_t value) { std::memcpy(memory(address, 8).data(), &value, 8); }
  void set_pointer(std::int64_t address, std::int64_t value);

  Reply call(const Call& call);

 private:
  std::string runner_;
  int pointer_bytes_;
  std::vector<std::byte> image_;
  std::vector<std::int64_t> fences_;
};

}  // namespace kroton::testing
