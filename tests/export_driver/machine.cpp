#include "export_driver/machine.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <map>
#include <stdexcept>

namespace kroton::testing {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t image_address = 0x20000000;
constexpr std::int64_t most_image_bytes = 1 << 28;
constexpr std::int64_t fence_bytes = 64;
constexpr std::byte garbage{0xFF};  // As a float it is NaN, and as an index -1.

/// As in server.c.
struct Request {
  std::int64_t bytes, entry, first, second, error_at, threads_at, status = 0, stack_used = 0;
  std::array<char, 448> error{};
};

struct Tools {
  std::string compiler;
  std::string libraries;
  std::string runner;
  int pointer_bytes;
};

const Tools& tools_for(const std::string& target) {
  static const std::map<std::string, Tools> all{
      {"host", {"cc", "", "", 8}},
      {"x86-64", {"clang-19 --target=x86_64-linux-gnu -fuse-ld=lld", "", "qemu-x86_64 -cpu max", 8}},
      {"aarch64", {"clang-19 --target=aarch64-linux-gnu -fuse-ld=lld", "", "qemu-aarch64", 8}},
      // The Cortex-A15 has all of the M4's instructions, and QEMU runs programs for Linux on it.
      {"cortex-m4", {"arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard", "-lgcc", "qemu-arm -cpu cortex-a15", 4}},
      {"cortex-m4-soft",
       {"arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=soft", "-lgcc", "qemu-arm -cpu cortex-a15", 4}}};
  return all.at(target);
}

std::string quoted(const fs::path& path) {
  std::string text = "'";
  for (const char c : path.string()) text += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return text + "'";
}

void run_in_work_folder(const std::string& command) {
  if (std::system(fmt::format("cd {} && {}", quoted(work_folder()), command).c_str()) != 0)
    throw std::runtime_error("this failed: " + command);
}

}  // namespace

const fs::path& work_folder() {
  static const struct Folder {
    Folder() {
      std::string pattern = fs::temp_directory_path() / "kroton-exports-XXXXXX";
      if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
      path = pattern;
    }
    ~Folder() { fs::remove_all(path); }
    fs::path path;
  } folder;
  return folder.path;
}

Machine::Machine(const std::string& target, const fs::path& object) : image_(sizeof(Request)) {
  const Tools& tools = tools_for(target);
  const std::string server = target + "-server.o";
  if (!fs::exists(work_folder() / server)) {
    run_in_work_folder(
        fmt::format("{} -w -O1 -ffreestanding -fno-stack-protector -fomit-frame-pointer -fno-pie -c {} -o {}",
                    tools.compiler, quoted(KROTON_SERVER_SOURCE), server));
  }
  const fs::path program = fs::path(object).replace_extension();
  run_in_work_folder(fmt::format("{} -nostdlib -static -Wl,-z,noexecstack,-Tbss={:#x} {} {} {} -o {}", tools.compiler,
                                 image_address, server, quoted(object), tools.libraries, quoted(program)));
  runner_ = tools.runner + " " + quoted(program);
  pointer_bytes_ = tools.pointer_bytes;
}

std::int64_t Machine::allocate(std::int64_t bytes, int alignment) {
  const std::int64_t offset = (std::ssize(image_) / fence_bytes + 2) * fence_bytes + alignment;
  if (bytes > most_image_bytes - offset - fence_bytes) throw std::runtime_error("the export asks for too much memory");
  image_.resize(offset + bytes + fence_bytes, garbage);
  fences_.insert(fences_.end(), {offset - fence_bytes, offset + bytes});
  return image_address + offset;
}

std::span<std::byte> Machine::memory(std::int64_t address, std::int64_t bytes) {
  return std::span(image_).subspan(address - image_address, bytes);
}

std::int64_t Machine::integer_at(std::int64_t address) {
  std::int64_t value = 0;
  std::memcpy(&value, memory(address, 8).data(), 8);
  return value;
}

void Machine::set_pointer(std::int64_t address, std::int64_t value) {
  std::memcpy(memory(address, pointer_bytes_).data(), &value, pointer_bytes_);
}

Machine::Reply Machine::call(const Call& call) {
  Request request{std::ssize(image_), static_cast<int>(call.entry), call.first, call.second, call.error_at,
                  call.threads_at};
  std::memcpy(image_.data(), &request, sizeof request);
  char* const bytes = reinterpret_cast<char*>(image_.data());
  // Writing over a file makes some file systems wait for the disk.
  for (const char* name : {"in", "out"}) fs::remove(work_folder() / name);
  std::ofstream(work_folder() / "in", std::ios::binary).write(bytes, request.bytes);
  run_in_work_folder(runner_ + " <in >out");
  if (!std::ifstream(work_folder() / "out", std::ios::binary).read(bytes, request.bytes))
    throw std::runtime_error("the server's answer is short");

  for (const std::int64_t fence : fences_) {
    if (std::ranges::count(std::span(image_).subspan(fence, fence_bytes), garbage) != fence_bytes)
      throw std::runtime_error("the export wrote outside its memory");
  }
  std::copy_n(bytes, sizeof request, reinterpret_cast<char*>(&request));
  return {static_cast<int>(request.status), request.error.data(), request.stack_used};
}

}  // namespace kroton::testing
