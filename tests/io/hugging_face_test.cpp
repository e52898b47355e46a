// Weights as Hugging Face ships them. tools/record_archives.py had its libraries write the recorded shards.

#include <kroton/io.h>
#include <kroton/nn.h>

#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

namespace fs = std::filesystem;
using Tensors = std::map<std::string, Tensor>;
using Notes = std::map<std::string, std::string>;

/// The shard "one" has the tensor a, and "two" has b.
struct Repository : ScratchFolder {
  Repository() {
    save_safetensors(path() / "one", {{{"a", 1.0}}});
    save_safetensors(path() / "two", {{{"b", 2.0}}});
  }

  fs::path index(const std::string& text) const {
    fs::rename(file_with(text), path() / "model.safetensors.index.json");
    return path() / "model.safetensors.index.json";
  }
  fs::path index_with_b_in(const std::string& shard) const {
    return index(R"({"weight_map":{"a":"one","b":)" + shard + "}}");
  }
};

const Tensors both{{"a", 1.0}, {"b", 2.0}};

TEST_CASE("Shards load by their index or their folder, beside a float8 tensor") {
  const fs::path path =
      KROTON_RECORDED_FILES "/sharded" + GENERATE(as<std::string>(), "", "/", "/model.safetensors.index.json");
  nn::Initializer init(1);
  const nn::Sequential model{nn::Linear(init, 2, 3), nn::Linear(init, 3, 1)};
  CHECK_ERROR(load_weights(path, model), FormatError, "index.json", "extra: \"scales\"");
  const LoadedState loaded = load_weights(path, model, {.allow_extra = true});
  CHECK(loaded.extra == std::vector<std::string>{"scales"});
  CHECK(loaded.metadata == Notes{{"format", "pt"}, {"total_size", "38"}});
  // The first layer gives {2, 6, 10}.
  CHECK(model(constant(floats({1, 1}).reshape({1, 2})), nn::evaluation).eval().item<float>() == 26.5F);
}

TEST_CASE("A tensor of a dtype that Kroton lacks is passed over, unless a variable wants it") {
  const auto [dtype, shape] = GENERATE(table<std::string, std::string>({{"F8_E4M3", "[3]"},
                                                                        {"F8_E5M2", "[3]"},
                                                                        {"F8_E8M0", "[3]"},
                                                                        {"F4", "[6]"},
                                                                        {"F6_E2M3", "[4]"},
                                                                        {"YET_TO_COME", "[]"}}));
  const ScratchFolder folder;
  const auto file_with = [&, &dtype = dtype, &shape = shape](const std::string& offsets) {
    return folder.file_with(safetensors_bytes(
        "{" + safetensors_entry("q", dtype, shape, offsets) + "," + safetensors_entry("w", "U8", "[]", "[3,4]") + "}",
        "abc\7"));
  };
  const Shared w = shared(0.F, "w"), q = shared(floats({0, 0, 0}), "q");
  const fs::path file = file_with("[0,3]");
  CHECK_ERROR(load_weights(file, {w, q}), FormatError, R"(wrong dtype: "q" is ")" + dtype);
  CHECK_ERROR(load_safetensors(file), FormatError, dtype, "load_weights");
  CHECK(w.get_value() == Tensor(0.F));
  load_weights(file, w, {.rename = [](const std::string& name) { return name == "q" ? "" : name; }});
  CHECK(w.get_value() == Tensor(7.F));

  CHECK_ERROR(load_weights(file_with("[0,4]"), w, {.allow_extra = true}), FormatError, "overlaps");
  CHECK_ERROR(load_weights(file_with("[3,0]"), w, {.allow_extra = true}), FormatError, "offsets 3 to 0");
  CHECK_ERROR(load_weights(file_with("[0,5]"), w, {.allow_extra = true}), FormatError, "truncated");
}

TEST_CASE("White space may come before a header") {
  const ScratchFolder folder;
  for (const std::string& space : std::vector<std::string>{" ", "\n", "\t", "\r\n  ", std::string(40'000, ' ')}) {
    const std::string header = space + "{" + safetensors_entry("w", "U8", "[]", "[0,1]") + "}";
    CHECK(load_safetensors(folder.file_with(safetensors_bytes(header, "\7"))).tensors ==
          Tensors{{"w", std::uint8_t{7}}});
  }
}

TEST_CASE("A Git LFS pointer is named as one by every loader") {
  const Repository folder;
  const std::string pointer =
      "version https://git-lfs.github.com/spec/v1\noid sha256:" + std::string(64, '0') + "\nsize 548105171\n";
  const fs::path file = folder.file_with(pointer);
  const Shared a = shared(0.0, "a");
  CHECK_ERROR(load_weights(file, a), FormatError, "made.bin", "Git LFS pointer", "git lfs pull");
  CHECK_ERROR(load_safetensors(file), FormatError, "Git LFS pointer");
  CHECK_ERROR(load_checkpoint(file, {{"model", a}}), FormatError, "Git LFS pointer");
  CHECK_ERROR(load_function(file), FormatError, "Git LFS pointer");
  CHECK_ERROR(load_npy(file), FormatError, "Git LFS pointer");
  CHECK_ERROR(load_npz(file), FormatError, "Git LFS pointer");
  fs::rename(file, folder / "large");
  CHECK_ERROR(load_weights(folder.index_with_b_in("\"large\""), a), FormatError, "large: it is a Git LFS pointer");
  CHECK_ERROR(load_weights(folder.index(pointer), a), FormatError, "index.json: it is a Git LFS pointer");
}

TEST_CASE("An index may be any JSON that maps tensors to shards") {
  const Repository folder;
  const TensorFile got = load_safetensors(
      folder.index("\xEF\xBB\xBF {\r\n\"weight_map\": {\"b\": \"./two\", \"\\u0061\": \"one\"}, \"more\": [[1]],\r\n"
                   R"("metadata": {"total_size": 16, "note": "x", "nested": {"a": 1}}})"));
  CHECK(got.tensors == both);
  CHECK(got.metadata == Notes{{"note", "x"}, {"total_size", "16"}});
  CHECK(load_safetensors(folder.index(R"({"weight_map":{},"metadata":null})")).tensors.empty());

  fs::create_directory(folder / "inner");
  fs::copy(folder / "two", folder / "inner/two");
  CHECK(load_safetensors(folder.index_with_b_in("\"inner/two\"")).tensors == both);
  save_safetensors(folder / "tensors.json", {both});
  CHECK(load_safetensors(folder / "tensors.json").tensors == both);
}

TEST_CASE("The index decides between shards that have the same tensor") {
  const Repository folder;
  save_safetensors(folder / "one", {{{"a", 1.0}, {"b", -1.0}, {"unlisted", 3.0}}});
  CHECK(load_safetensors(folder.index_with_b_in("\"two\"")).tensors ==
        Tensors{{"a", 1.0}, {"b", 2.0}, {"unlisted", 3.0}});
  save_safetensors(folder / "two", {{{"b", 2.0}, {"unlisted", 4.0}}});
  CHECK_ERROR(load_safetensors(folder.path()), FormatError, "two shards have \"unlisted\"");
}

TEST_CASE("A tied weight is found by the note in the index") {
  const Repository folder;
  const Shared head = shared(0.0, "head");
  load_weights(folder.index(R"({"metadata":{"head":"b"},"weight_map":{"b":"two"}})"), head);
  CHECK(head.get_value() == Tensor(2.0));
}

TEST_CASE("A folder of links loads, as Hugging Face's cache has it") {
  const Repository blobs;
  const ScratchFolder snapshot;
  fs::create_symlink(blobs.index_with_b_in("\"second\""), snapshot / "model.safetensors.index.json");
  fs::create_symlink(blobs / "one", snapshot / "one");
  fs::create_symlink(blobs / "two", snapshot / "second");
  CHECK(load_safetensors(snapshot.path()).tensors == both);
  fs::create_symlink(blobs / "one", snapshot / "model.safetensors");
  CHECK(load_safetensors(snapshot.path()).tensors == Tensors{{"a", 1.0}});
}

TEST_CASE("A shard's name cannot leave the index's folder") {
  const Repository folder, other;
  const std::string sideways = "../" + other.path().filename().string() + "/two";
  fs::create_directory(folder / "inner");
  for (const std::string& name :
       std::vector<std::string>{other / "two", sideways, "inner/../" + sideways, "..", "", "two\\u0000"})
    CHECK_ERROR(load_safetensors(folder.index_with_b_in('"' + name + '"')), FormatError,
                "of \"b\" is not a file within the index's folder");
}

TEST_CASE("A wrong index or a wrong shard is refused with its cause, and no variable changes") {
  const Repository folder;
  const Shared a = shared(0.0, "a"), b = shared(0.0, "b");
  const auto load = [&](const fs::path& path) { return load_weights(path, {a, b}); };
  CHECK_ERROR(load(folder.path()), IoError, "a folder with no model.safetensors");
  CHECK_ERROR(load(folder.index_with_b_in("\"three\"")), IoError, "three", "No such file");
  CHECK_ERROR(load(folder.index_with_b_in("\"one\"")), FormatError, R"(puts "b" in the shard "one", which lacks it)");
  CHECK_ERROR(load(folder.index_with_b_in("2")), FormatError, "not a file's name");
  for (const std::string text : {"{}", "[]", R"({"weight_map":[]})", R"({"model_type":"gpt2"})"})
    CHECK_ERROR(load(folder.index(text)), FormatError, "index.json", "weight_map");
  for (const std::string& text : std::vector<std::string>{"", R"({"weight_map":{"a":"on)", std::string(200'000, '[')})
    CHECK_ERROR(load(folder.index(text)), FormatError, "not JSON");
  const fs::path huge = folder.index("{        ");
  fs::resize_file(huge, 100'000'001);
  CHECK_ERROR(load(huge), FormatError, "the limit is 100000000");
  fs::resize_file(folder / "two", fs::file_size(folder / "two") - 1);
  CHECK_ERROR(load(folder.index_with_b_in("\"two\"")), FormatError, "two: it is truncated");
  CHECK(a.get_value() == Tensor(0.0));
}

}  // namespace
}  // namespace kroton::testing
