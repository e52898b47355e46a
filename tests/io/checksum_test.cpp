// The checksum of saved functions and checkpoints.

#include <kroton/io.h>

#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

namespace fs = std::filesystem;
using Notes = std::map<std::string, std::string>;

std::string replaced(std::string text, const std::string& before, const std::string& after) {
  REQUIRE(text.find(before) != std::string::npos);
  return text.replace(text.find(before), before.size(), after);
}

TEST_CASE("a flip of any one bit of a saved function is refused") {
  const ScratchFolder folder;
  const Variable x = dscalar("x");
  save_function(folder / "f", function({x}, x + shared(1.0) * constant(bools({1}))));
  CHECK(accepted_bit_flips(bytes_in(folder / "f"), [](const fs::path& file) { load_function(file); }) == 0);
}

TEST_CASE("a flip of any one bit of a checkpoint is refused, and changes no variable") {
  const ScratchFolder folder;
  const Shared w = shared(counting({2, 3}, DType::Float32), "w"), flags = shared(bools({0, 1}), "flags");
  const Shared nothing = shared(Tensor::zeros({0, 2}), "nothing"), step = shared(std::int64_t{7});
  const std::vector<CheckpointGroup> run{{"model", {w, flags, nothing}}, {"step", step}};
  save_checkpoint(folder / "run", run, {.metadata = {{"epoch", "3"}, {"note", "naïve"}}});
  step.set_value(std::int64_t{0});
  // With these options nothing but the checksum would notice another name or another shape.
  const auto load = [&](const fs::path& file) {
    load_checkpoint(file, run, {.allow_missing = true, .allow_extra = true, .resizable = {w, nothing}});
  };
  CHECK(accepted_bit_flips(bytes_in(folder / "run"), load) == 0);
  CHECK(accepted_bit_flips(bytes_in(folder / "run"), load_safetensors) == 0);
  CHECK(step.get_value().item<int>() == 0);
  load(folder / "run");
  CHECK(step.get_value().item<int>() == 7);
}

TEST_CASE("the error says which part is damaged, and a tensor that is not read does not matter") {
  const ScratchFolder folder;
  const Shared w = shared(1.0, "w"), moments = shared(counting({100'000}, DType::Float32), "moments");
  const std::vector<CheckpointGroup> run{{"model", w}, {"optimizer", moments}};
  save_checkpoint(folder / "run", run, {.metadata = {{"epoch", "3"}}});
  const std::string good = bytes_in(folder / "run");
  for (const std::size_t from_end : {1, 200'000, 400'000}) {
    std::string bytes = good;
    bytes[bytes.size() - from_end] ^= 4;
    CHECK_ERROR(load_checkpoint(folder.file_with(bytes), run), FormatError, "made.bin",
                "damaged: the tensor \"optimizer/moments\"");
    w.set_value(0.0);
    load_weights(folder.file_with(bytes), w);
    CHECK(w.get_value() == Tensor(1.0));
  }
  CHECK_ERROR(load_weights(folder.file_with(replaced(good, R"("3")", R"("4")")), w), FormatError, "damaged: the header",
              "remove \"kroton.checksum\"");
  CHECK_ERROR(load_weights(folder.file_with(replaced(good, "F32", "I32")), w), FormatError, "damaged: the header");
  CHECK_ERROR(load_weights(folder.file_with(replaced(good, "checksum", "checksun")), w), FormatError,
              "damaged: the metadata key");
}

TEST_CASE("the checksum is the documented one, in whatever order a library writes the header") {
  // tools/record_archives.py computed it, and the safetensors library wrote the file.
  const std::string theirs = bytes_in(KROTON_RECORDED_FILES "/checksummed.safetensors");
  const ScratchFolder folder;
  const Shared w = shared(Tensor::zeros({2, 3}, DType::Float32), "w"), step = shared(std::int64_t{0});
  const std::vector<CheckpointGroup> run{{"model", w}, {"step", step}};
  CHECK(load_checkpoint(folder.file_with(theirs), run).metadata == Notes{{"note", "naïve"}});
  CHECK(w.get_value() == counting({2, 3}, DType::Float32));
  save_checkpoint(folder / "ours", run, {.metadata = {{"note", "naïve"}}});
  const std::size_t begin = theirs.find("kroton-crc32:");
  CHECK_THAT(bytes_in(folder / "ours"), ContainsSubstring(theirs.substr(begin, theirs.find('"', begin) + 1 - begin)));
}

TEST_CASE("a checkpoint that is edited as a safetensors file loses its checksum, and opens") {
  const ScratchFolder folder;
  const Shared w = shared(1.0, "w");
  save_checkpoint(folder / "run", {{"model", w}});
  TensorFile content = load_safetensors(folder / "run");
  content.tensors.at("model/w") = 2.0;
  save_safetensors(folder / "run", content);
  load_checkpoint(folder / "run", {{"model", w}});
  CHECK(w.get_value() == Tensor(2.0));
  CHECK_ERROR(save_checkpoint(folder / "run", {{"model", w}}, {.metadata = {{"kroton.checksum", ""}}}), ValueError,
              "reserved");
  CHECK_ERROR(save_weights(folder / "run", w, {.metadata = {{"copy", "kroton-crc32:0"}}}), ValueError, "reserved");
}

}  // namespace
}  // namespace kroton::testing
