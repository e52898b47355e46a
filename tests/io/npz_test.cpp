// NumPy's .npz archives. tools/record_archives.py had NumPy write the recorded ones.

#include <kroton/io.h>

#include "support/helpers.h"
#include "support/random_data.h"
#include "support/recorded_files.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

namespace fs = std::filesystem;
using Tensors = std::map<std::string, Tensor>;

Tensors recorded_arrays() {
  return {{"empty", Tensor::zeros({0, 2}, DType::Int32)}, {"layer/w", counting({2, 3}, DType::Float32)}, {"é", 2.5}};
}

TEST_CASE("NumPy's archives load, and a flipped bit or a lost end is refused or harmless") {
  const std::string name = GENERATE("stored.npz", "deflated.npz", "zip64.npz", "streamed.npz");
  CAPTURE(name);
  const Tensors want = recorded_arrays();
  CHECK(load_npz(recorded(name)) == want);

  const std::string bytes = bytes_in(recorded(name));
  int wrong = 0;
  accepted_bit_flips(bytes, [&](const fs::path& file) { wrong += load_npz(file) != want; });
  CHECK(wrong == 0);
  const ScratchFolder folder;
  for (std::size_t size = 0; size < bytes.size(); ++size)
    CHECK_ERROR(load_npz(folder.file_with(bytes.substr(0, size))), FormatError, "truncated");
}

TEST_CASE("An .npz file is NumPy's, byte for byte") {
  const ScratchFolder folder;
  save_npz(folder / "x", recorded_arrays());
  CHECK(bytes_in(folder / "x") == bytes_in(recorded("stored.npz")));
}

TEST_CASE("Tensors of every dtype and of many blocks come back from an .npz") {
  const bool compress = GENERATE(false, true);
  const ScratchFolder folder;
  Tensors tensors{{"", 1},
                  {"x.npy", true},
                  {"noise", Random(1).fractions({300, 301}, DType::Float64)},
                  {"zeros", Tensor::zeros({1'000'000})}};
  for (const DType dtype : all_dtypes) tensors.emplace(name_of(dtype), counting({2, 3, 4}, dtype));
  save_npz(folder / "x", tensors, {.compress = compress});
  CHECK((load_npz(folder / "x") == tensors));
  CHECK((fs::file_size(folder / "x") < 1'000'000) == compress);
  save_npz(folder / "x", {}, {.compress = compress});
  CHECK(load_npz(folder / "x").empty());
  CHECK(folder.file_count() == 1);
}

TEST_CASE("An .npz may have more arrays than zip counts without zip64") {
  Tensors tensors;
  for (int i = 0; i < 65'537; ++i) tensors.emplace(std::to_string(i), i);
  const ScratchFolder folder;
  save_npz(folder / "x", tensors);
  CHECK(bytes_in(folder / "x").find("PK\6\6") != std::string::npos);
  CHECK(load_npz(folder / "x", {.only = {"0", "65536", "9999"}}) ==
        Tensors{{"0", 0}, {"65536", 65'536}, {"9999", 9999}});
}

TEST_CASE("Arrays are picked from among members that no tensor can hold") {
  const fs::path file = recorded("mixed.npz");
  CHECK(load_npz(file, {.only = {"arr_0"}}) == Tensors{{"arr_0", counting({2, 3}, DType::Float32)}});
  CHECK_ERROR(load_npz(file, {.only = {"names"}}), FormatError, "\"names.npy\" in ", "mixed.npz", "string");
  CHECK_ERROR(load_npz(file, {.only = {"notes.txt"}}), FormatError, "\"notes.txt\" in ", "not an .npy file");
  CHECK_ERROR(load_npz(file), FormatError, "\"bzip2.npy\"", "method 12");
  CHECK_ERROR(load_npz(file, {.only = {"arr_0", "x"}}), FormatError, "no array called \"x\"");
}

TEST_CASE("A wrong .npz file is refused with its cause") {
  const ScratchFolder folder;
  CHECK_ERROR(load_npz(recorded("int8.npy")), FormatError, "use load_npy");
  CHECK_ERROR(load_npz(recorded("dtypes.safetensors")), FormatError, "not an .npz file");

  save_npz(folder / "x", {{"a", 1}, {"b", 2}, {"c/data", 3}}, {.compress = true});
  const std::string good = bytes_in(folder / "x");
  const auto load_with = [&](std::size_t offset, const std::string& bytes) {
    return load_npz(folder.file_with(std::string(good).replace(offset, bytes.size(), bytes)));
  };
  const std::size_t entry = good.find("PK\1\2");
  CHECK_ERROR(load_with(entry + 8, "\1"), FormatError, "encrypted");
  CHECK_ERROR(load_with(entry + 16, "1234"), FormatError, "\"a.npy\" in ", "checksum");
  CHECK_ERROR(load_with(entry + 20, little_endian(entry, 4)), FormatError, "overlaps");
  CHECK_ERROR(load_with(entry + 20, little_endian(20, 4)), FormatError, "ends too soon");
  CHECK_ERROR(load_with(entry + 24, little_endian(4'000'000'000, 4)), FormatError, "cannot hold 4000000000");
  // A comment that swallows the next entry.
  CHECK_ERROR(load_with(entry + 32, little_endian(good.find("PK\1\2", entry + 1) - entry, 2)), FormatError,
              "2 entries, and should have 3");
  CHECK_ERROR(load_with(good.rfind("b.npy"), "a"), FormatError, "two arrays called \"a\"");
  CHECK_ERROR(load_with(good.rfind("b.npy"), "z"), FormatError, R"(both "z.npy" and "b.npy")");
  CHECK_ERROR(load_with(good.rfind(".npy"), ".pkl"), FormatError, "torch.save");
}

TEST_CASE("A name that a zip archive cannot hold is refused before anything is written") {
  const ScratchFolder folder;
  CHECK_ERROR(save_npz(folder / "x", {{"caf\xE9", 1}}), ValueError, "not UTF-8");
  CHECK_ERROR(save_npz(folder / "x", {{std::string("a\0b", 3), 1}}), ValueError, "null character");
  CHECK_ERROR(save_npz(folder / "x", {{std::string(65'532, 'a'), 1}}), ValueError, "the limit is 65531");
  CHECK(folder.file_count() == 0);
}

}  // namespace
}  // namespace kroton::testing
