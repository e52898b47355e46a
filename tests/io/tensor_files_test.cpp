// The safetensors and .npy formats. tools/record_files.py had their own libraries write the recorded files.

#include <kroton/io.h>
#include <sys/stat.h>

#include <bit>

#include "support/helpers.h"
#include "support/recorded_files.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

Tensor sample(DType dtype) {
  std::vector<std::int64_t> values(24);
  for (std::int64_t i = 0; i < 24; ++i) values[i] = i % 5 * (i - 9) * 1'000'003;
  return array(values).reshape({2, 3, 4}).astype(dtype);
}

std::string raw(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

/// Loads files that a test puts together.
struct Files : ScratchFolder {
  Tensor npy(const std::string& header, const std::string& data) const {
    return load_npy(file_with(npy_bytes(header, data)));
  }
  TensorFile safetensors(const std::string& header, const std::string& data = "") const {
    return load_safetensors(file_with(safetensors_bytes(header, data)));
  }

  void refuses_npy(const std::string& bytes, const std::string& cause, Location where = Location::current()) const {
    check_error([&] { load_npy(file_with(bytes)); }, typeid(FormatError), {"made.bin", cause}, where);
  }
  void refuses_safetensors(const std::string& bytes, const std::string& cause,
                           Location where = Location::current()) const {
    check_error([&] { load_safetensors(file_with(bytes)); }, typeid(FormatError), {"made.bin", cause}, where);
  }
};

TEST_CASE("An .npy file is NumPy's, byte for byte") {
  const ScratchFolder folder;
  std::map<std::string, Tensor> tensors{{"scalar", 2.5}, {"empty", Tensor::zeros({0}, DType::Int32)}};
  for (const DType dtype : all_dtypes) tensors.emplace(name_of(dtype), sample(dtype));
  for (const auto& [name, tensor] : tensors) {
    INFO(name);
    CHECK(load_npy(recorded(name + ".npy")) == tensor);
    save_npy(folder / "x.npy", tensor);
    CHECK(bytes_in(folder / "x.npy") == bytes_in(recorded(name + ".npy")));
  }
  CHECK(folder.file_count() == 1);
}

TEST_CASE("An .npy file may be of any version, order and byte order") {
  for (const DType dtype : {DType::Int16, DType::Float32, DType::UInt64})
    CHECK(load_npy(recorded(std::string(name_of(dtype)) + "_big_fortran.npy")) == sample(dtype));

  const Files files;
  CHECK(files.npy(npy_dictionary("<f8", "()", true), raw(2.5)) == Tensor(2.5));
  CHECK(files.npy(npy_dictionary("<f8", "(3, 0, 2)", true), "").shape() == Shape{3, 0, 2});

  // Several blocks, which end in the middle of a column.
  const Tensor stored = counting({70, 5, 301}, DType::Int32);
  const Tensor got = files.npy(npy_dictionary("<i4", "(301, 5, 70)", true), raw(stored));
  std::vector<std::int32_t> want(stored.size());
  for (int i = 0; i < stored.size(); ++i) want[i] = i % 70 * 5 * 301 + i / 70 % 5 * 301 + i / 350;
  CHECK(got == array(want).reshape({301, 5, 70}));
  CHECK(files.npy(npy_dictionary("<i4", "(70, 5, 301)"), raw(stored)) == stored);
}

TEST_CASE("An .npy header may be spelled in any of Python's ways") {
  const Files files;
  const Tensor want = counting({2, 3}, DType::Float32);
  for (const std::string& header : {
           R"({"shape":(2,3),"fortran_order":False,"descr":"<f4"})"s,
           " { 'fortran_order' :\tFalse ,\n'shape' : ( 2 , 3 , ) , \"descr\": '=f4' , }  \r\n"s,
           "{u'descr': u'<f4', u'fortran_order': False, u'shape': (2L, 3L), }\n"s,
           npy_dictionary("|f4", "(2, 3)"),
           npy_dictionary("f4", "(2, 3)"),
           npy_dictionary("<f", "(2, 3)"),
           npy_dictionary("float32", "(2, 3)") + std::string(40'000, ' '),
       }) {
    INFO(header);
    CHECK(files.npy(header, raw(want)) == want);
  }
}

TEST_CASE("A wrong .npy file is refused with its cause") {
  const Files files;
  const std::string good = npy_dictionary("|u1", "(2,)");
  files.refuses_npy("\x93NUMPX" + npy_bytes(good, "ab").substr(6), "magic number");
  files.refuses_npy(bytes_in(recorded("dtypes.safetensors")), "magic number");
  files.refuses_npy(bytes_in(recorded("archive.npz")), ".npz");
  files.refuses_npy(npy_bytes(good, "ab", 4), "version 4.0");
  files.refuses_npy(npy_bytes(good, "ab", 1, 1), "version 1.1");
  files.refuses_npy(npy_bytes(good, "ab", 0), "version 0.0");
  files.refuses_npy(npy_bytes(good, "abc"), "1 trailing bytes");
  files.refuses_npy(npy_bytes(good + std::string(1'000'000, ' '), "ab", 2), "the limit is 1000000");

  const std::vector<std::pair<std::string, std::string>> headers{
      {npy_dictionary("|O", "()"), "object"},
      {npy_dictionary("<c16", "()"), "\"<c16\" (complex)"},
      {npy_dictionary("<U3", "()"), "string"},
      {npy_dictionary("<f16", "()"), "long double"},
      {npy_dictionary("<M8[ns]", "()"), "datetime"},
      {npy_dictionary("", "()"), "unknown"},
      {"{'descr': [('x', '<f4')], 'fortran_order': False, 'shape': ()}", "structured"},
      {npy_dictionary("<f8", "(" + repeated("1,", 17) + ")"), "at most 16 axes"},
      {npy_dictionary("<f8", "(4294967296, 4294967296)"), "too large"},
      {npy_dictionary("<f8", "(0, 9223372036854775807)"), "too large"},
      {npy_dictionary("<f8", "(18446744073709551617,)"), "too large"},
      {npy_dictionary("<f8", "(1000000000000,)"), "truncated"},
      {npy_dictionary("<f8", "(-1,)"), "a whole number"},
      {npy_dictionary("<f8", "(1.0,)"), "a whole number"},
      {npy_dictionary("<f8", "(,)"), "a whole number"},
      {npy_dictionary("<f8", "(1 1)"), "expected ','"},
      {npy_dictionary("<f8", repeated("(", 30'000)), "a whole number"},
      {"{'descr': '<f8', 'shape': ()}", "lacks the key \"fortran_order\""},
      {"{'shape': (), 'shape': ()}", "\"shape\" twice"},
      {"{'strides': ()}", "unknown key \"strides\""},
      {"{'fortran_order': 0}", "True or False"},
      {"{'descr", "closing quote"},
      {good + "x", "only spaces"},
      {"", "expected '{'"},
  };
  for (const auto& [header, cause] : headers) files.refuses_npy(npy_bytes(header, "12345678"), cause);
}

TEST_CASE("A safetensors file is the reference library's, byte for byte") {
  TensorFile want{.tensors = {{"scalar", 2.5},
                              {"empty", Tensor::zeros({3, 0}, DType::Int32)},
                              {"é\U0001F600 \"\\/\n\x01", sample(DType::Int8)}},
                  .metadata = {{"note", "naïve\t"}}};
  for (const DType dtype : all_dtypes) want.tensors.emplace(name_of(dtype), sample(dtype));
  const TensorFile got = load_safetensors(recorded("dtypes.safetensors"));
  CHECK(got.tensors == want.tensors);
  CHECK(got.metadata == want.metadata);

  const ScratchFolder folder;
  save_safetensors(folder / "x", want);
  CHECK(bytes_in(folder / "x") == bytes_in(recorded("dtypes.safetensors")));
  save_safetensors(folder / "x", {});
  CHECK(bytes_in(folder / "x") == safetensors_bytes("{}      "));
  CHECK(load_safetensors(folder / "x").tensors.empty());
}

TEST_CASE("A safetensors header may be any JSON of the right structure") {
  const Files files;
  const TensorFile got = files.safetensors(
      R"({ "\u00e9\ud83d\ude00" : { "data_offsets" : [ 1 , 3 ], "later": [{"a": -1.5e3}, null, "]"],
           "shape" : [ ], "dtype" : "I16" }, "__metadata__": null, )" +
          safetensors_entry("", "U8", "[1]", "[0,1]") + "," + safetensors_entry("z", "F64", "[0]", "[1,1]") + "}\n ",
      "\7\1\2");
  CHECK(got.tensors == std::map<std::string, Tensor>{{"é\U0001F600", std::int16_t{0x0201}},
                                                     {"", array<std::uint8_t>({7})},
                                                     {"z", Tensor::zeros({0})}});
}

TEST_CASE("Many tensors, long metadata and the highest rank come back") {
  TensorFile content{.tensors = {{"deep", Tensor::ones(std::vector<std::int64_t>(max_rank, 1))}, {"a\0b"s, true}},
                     .metadata = {{"", ""}, {"long", repeated("é\"", 20'000)}}};
  for (int i = 0; i < 1000; ++i) content.tensors.emplace(std::to_string(i), i);
  const ScratchFolder folder;
  save_safetensors(folder / "x", content);
  const TensorFile got = load_safetensors(folder / "x");
  CHECK((got.tensors == content.tensors));
  CHECK((got.metadata == content.metadata));
  save_npy(folder / "x", content.tensors["deep"]);
  CHECK(load_npy(folder / "x") == content.tensors["deep"]);
}

TEST_CASE("A wrong safetensors file is refused with its cause") {
  const Files files;
  files.refuses_safetensors(bytes_in(recorded("int8.npy")), "it is an .npy file");
  files.refuses_safetensors(bytes_in(recorded("archive.npz")), "zip archive");
  files.refuses_safetensors("<!DOCTYPE html>", "does not begin with '{'");
  files.refuses_safetensors(little_endian(100'000'001, 8) + "{}", "the limit is 100000000");
  files.refuses_safetensors(little_endian(-1, 8) + "{}", "the limit is 100000000");
  files.refuses_safetensors(little_endian(100'000'000, 8) + "{}", "truncated");
  files.refuses_safetensors(little_endian(0, 8), "expected '{'");

  const auto one = [](const std::string& dtype, const std::string& shape, const std::string& offsets) {
    return "{" + safetensors_entry("a", dtype, shape, offsets) + "}";
  };
  const auto two = [](const std::string& name, const std::string& offsets) {
    return "{" + safetensors_entry("a", "U8", "[2]", "[0,2]") + "," + safetensors_entry(name, "U8", "[1]", offsets) +
           "}";
  };
  const std::vector<std::pair<std::string, std::string>> headers{
      {" []", "expected '{'"},
      {"{}", "4 trailing bytes"},
      {two("b", "[2,3]"), "1 trailing bytes"},
      {two("b", "[3,4]"), "a hole of 1 bytes before \"b\""},
      {two("b", "[1,2]"), R"("b" overlaps "a")"},
      {two("\\u0061", "[2,3]"), "\"a\" twice"},
      {one("U8", "[3]", "[1,4]"), "a hole"},
      {one("F8_E4M3", "[4]", "[0,4]"), R"("a" has the dtype "F8_E4M3")"},
      {one("F32", "[2]", "[0,4]"), "need 8 bytes"},
      {one("F32", "[1]", "[4,0]"), "offsets 4 to 0"},
      {one("F32", "[1000000000000]", "[0,4000000000000]"), "truncated"},
      {one("U8", "[1]", "[9223372036854775806,9223372036854775807]"), "truncated"},
      {one("U8", "[4]", "[0,18446744073709551620]"), "too large"},
      {one("U8", "[4294967296,4294967296]", "[0,0]"), "too large"},
      {one("F32", "[1" + repeated(",1", 16) + "]", "[0,4]"), "at most 16 axes"},
      {one("U8", "[-4]", "[0,4]"), "a whole number"},
      {one("U8", "[4.0]", "[0,4]"), "a whole number"},
      {one("U8", "[04]", "[0,4]"), "a whole number"},
      {one("U8", "[4,]", "[0,4]"), "a whole number"},
      {one("U8", "[" + repeated("9", 100) + "]", "[0,4]"), "a shorter number"},
      {one("U8", "[4]", "[0,4,4]"), "expected ']'"},
      {one("U8", "[4]", "[0,4]") + '\0', "only spaces"},
      {R"({"a":{"dtype":"F32","data_offsets":[0,4]}})", R"("a" has no "shape")"},
      {R"({"a":{"dtype":"F32","dtype":"I32"}})", "\"dtype\" twice"},
      {R"({"__metadata__":{"epoch":3}})", "\"epoch\" is not a string"},
      {R"({"__metadata__":["a"]})", "not a map of strings"},
      {R"({"__metadata__":{"a":"","a":""}})", "\"a\" twice"},
      {R"({"__metadata__":{},"__metadata__":{}})", "\"__metadata__\" twice"},
      {"{\"\xFF\":{}}", "not UTF-8"},
      {R"({"\ud83d":{}})", "wrong escape"},
      {R"({"a\)", "closing quote"},
      {R"({"a":)" + repeated("[", 200'000), "expected '{'"},
      {R"({"a":{"b":)" + repeated("[", 200'000), "nested too deeply"},
      {repeated(R"({"a":)", 200'000), "nested too deeply"},
  };
  for (const auto& [header, cause] : headers) files.refuses_safetensors(safetensors_bytes(header, "1234"), cause);
  files.refuses_safetensors(safetensors_bytes(one("C64", "[1]", "[0,8]"), "12345678"), "\"C64\"");

  const std::string long_name = repeated("x", 100'000);
  files.refuses_safetensors(safetensors_bytes("{\"" + long_name + "\":{}}"),
                            ": \"" + repeated("x", 120) + "\"... has no");
}

TEST_CASE("What the format cannot hold is refused before anything is written") {
  const ScratchFolder folder;
  const fs::path file = folder / "x.safetensors";
  CHECK_ERROR(save_safetensors(file, {{{"__metadata__", 1}}}), ValueError, "x.safetensors", "reserves");
  CHECK_ERROR(save_safetensors(file, {{{"caf\xE9", 1}}}), ValueError, "the name \"caf", "not UTF-8");
  CHECK_ERROR(save_safetensors(file, {{}, {{"\xC0\x80", ""}}}), ValueError, "metadata key", "not UTF-8");
  CHECK_ERROR(save_safetensors(file, {{}, {{"", "\xED\xA0\x80"}}}), ValueError, "metadata value", "not UTF-8");
  CHECK(folder.file_count() == 0);
}

TEST_CASE("A file that is cut off anywhere is refused") {
  const Files files;
  const std::string npy = bytes_in(recorded("int16.npy"));
  for (std::size_t size = 0; size < npy.size(); ++size) files.refuses_npy(npy.substr(0, size), "truncated");
  const std::string safetensors = bytes_in(recorded("halves.safetensors"));
  for (std::size_t size = 0; size < safetensors.size(); ++size)
    files.refuses_safetensors(safetensors.substr(0, size), "truncated");
}

TEST_CASE("Half precision widens as PyTorch widens it") {
  const auto tensors = load_safetensors(recorded("halves.safetensors")).tensors;
  CHECK(raw(tensors.at("float16")) == raw(tensors.at("float16 widened")));
  CHECK(raw(tensors.at("bfloat16")) == raw(tensors.at("bfloat16 widened")));
  CHECK(raw(load_npy(recorded("float16_big.npy"))) == raw(tensors.at("float16 widened")));
}

TEST_CASE("Every half-precision number widens exactly, and a NaN keeps its bits") {
  const auto [dtype, fraction_bits] = GENERATE(std::pair("F16", 10), std::pair("BF16", 7));
  const Files files;
  const std::string header = "{" + safetensors_entry("x", dtype, "[65536]", "[0,131072]") + "}";
  const Tensor got = files.safetensors(header, raw(counting({65536}, DType::UInt16))).tensors.at("x");
  const int top_exponent = 0x7FFF >> fraction_bits;
  int wrong = 0;
  for (std::uint32_t half = 0; half < 65536; ++half) {
    const auto exponent = static_cast<int>((half & 0x7FFF) >> fraction_bits);
    const std::uint32_t fraction = half % (1U << fraction_bits);
    const double significand = fraction + (exponent > 0 ? 1U << fraction_bits : 0);
    const double finite = std::ldexp(significand, std::max(exponent, 1) - top_exponent / 2 - fraction_bits);
    const std::uint32_t magnitude = exponent == top_exponent ? 0x7F800000 | fraction << (23 - fraction_bits)
                                                             : std::bit_cast<std::uint32_t>(static_cast<float>(finite));
    wrong += std::bit_cast<std::uint32_t>(got.data<float>()[half]) != ((half & 0x8000) << 16 | magnitude);
  }
  CHECK(wrong == 0);
}

TEST_CASE("True is 1, whatever a file or a view holds") {
  const Files files;
  const std::string loose = "\0\1\2\xFF"s, clean = "\0\1\1\1"s;
  CHECK(raw(files.npy(npy_dictionary("|b1", "(4,)"), loose)) == clean);
  CHECK(raw(files.safetensors("{" + safetensors_entry("x", "BOOL", "[4]", "[0,4]") + "}", loose).tensors["x"]) ==
        clean);

  const Tensor view = Tensor::view(reinterpret_cast<const bool*>(loose.data()), {4});
  save_npy(files / "x", view);
  CHECK(bytes_in(files / "x").ends_with(clean));
  save_safetensors(files / "x", {{{"x", view}}});
  CHECK(bytes_in(files / "x").ends_with(clean));
}

TEST_CASE("What is not a file that can be opened is an IoError") {
  const ScratchFolder folder;
  CHECK_ERROR(load_npy(folder / "absent.npy"), IoError, "absent.npy", "No such file");
  CHECK_ERROR(load_safetensors(folder.path()), IoError, folder.path().string(), "folder");
  CHECK_ERROR(save_npy(folder / "absent/x.npy", 1), IoError, "absent/x.npy", "No such file");
  CHECK_ERROR(save_safetensors(folder.path(), {}), IoError, "not a regular file");
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  CHECK_ERROR(load_npy(folder / "pipe"), IoError, "not a regular file");
}

TEST_CASE("Saving follows a link, and keeps the file's permissions") {
  const ScratchFolder folder;
  save_npy(folder / "x", 1);
  const fs::perms permissions = fs::perms::owner_all | fs::perms::group_read;
  fs::permissions(folder / "x", permissions);
  fs::create_symlink("x", folder / "latest");
  save_npy(folder / "latest", 2);
  CHECK(load_npy(folder / "x") == Tensor(2));
  CHECK(fs::status(folder / "x").permissions() == permissions);
}

}  // namespace
}  // namespace kroton::testing
