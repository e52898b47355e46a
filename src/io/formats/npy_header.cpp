#include "io/formats/npy_header.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "io/formats/header_scanner.h"
#include "io/formats/json_string.h"

namespace kroton::io {
namespace {

constexpr std::int64_t version_offset = 6;
constexpr std::int64_t length_offset = 8;
/// Only the headers of structured dtypes need more than a few hundred bytes.
constexpr std::int64_t max_header_bytes = 1'000'000;

/// The three spellings of a dtype. NumPy writes `code`, and reads all three.
struct NpyType {
  std::string_view code;
  std::string_view letter;
  std::string_view name;
  StoredType type;
};

constexpr std::array<NpyType, 12> npy_types{{
    {"b1", "?", "bool", {DType::Bool}},
    {"i1", "b", "int8", {DType::Int8}},
    {"i2", "h", "int16", {DType::Int16}},
    {"i4", "i", "int32", {DType::Int32}},
    {"i8", "q", "int64", {DType::Int64}},
    {"u1", "B", "uint8", {DType::UInt8}},
    {"u2", "H", "uint16", {DType::UInt16}},
    {"u4", "I", "uint32", {DType::UInt32}},
    {"u8", "Q", "uint64", {DType::UInt64}},
    {"f4", "f", "float32", {DType::Float32}},
    {"f8", "d", "float64", {DType::Float64}},
    {"f2", "e", "float16", {DType::Float32, Encoding::Float16}},
}};

std::string_view kind_of_unsupported(std::string_view code) {
  if (code == "f12" || code == "f16") return "long double";
  if (code.starts_with('O')) return "object";
  if (code.starts_with('c')) return "complex";
  if (code.starts_with('S') || code.starts_with('U')) return "string";
  if (code.starts_with('M')) return "datetime";
  if (code.starts_with('m')) return "timedelta";
  return code.starts_with('V') ? "void" : "unknown";
}

class DictionaryParser {
 public:
  DictionaryParser(const Input& file, std::int64_t offset, std::int64_t length)
      : file_(file), text_(file, offset, length), stored_{.file = &file, .offset = offset + length} {}

  StoredTensor parse() {
    std::set<std::string> keys;
    sequence('{', '}', [&] {
      const std::string key = string();
      if (!keys.insert(key).second) file_.refuse("its header has the key {} twice", excerpt(key));
      text_.expect(':');
      value_of(key);
    });
    text_.expect_end();
    for (const char* key : {"descr", "fortran_order", "shape"}) {
      if (!keys.contains(key)) file_.refuse("its header lacks the key \"{}\"", key);
    }
    stored_.byte_count = stored_.needed_bytes();
    return stored_;
  }

 private:
  /// Python allows a comma after the last item.
  template <class Action>
  void sequence(char open, char close, const Action& item) {
    text_.expect(open);
    while (!text_.accept(close)) {
      item();
      if (!text_.is_next(close)) text_.expect(',');
    }
  }

  std::string string() {
    text_.accept('u');  // Python 2's prefix for a Unicode string.
    const std::string literal = text_.string_literal(text_.is_next('"') ? '"' : '\'');
    return literal.substr(1, literal.size() - 2);
  }

  void value_of(std::string_view key) {
    if (key == "descr") return dtype();
    if (key == "fortran_order") return order();
    if (key == "shape") return sequence('(', ')', [&] { extent(); });
    file_.refuse("its header has the unknown key {}", excerpt(key));
  }

  void dtype() {
    if (text_.is_next('[') || text_.is_next('(') || text_.is_next('{'))
      file_.refuse("its dtype is structured, which no tensor can hold");
    const std::string description = string();
    std::string_view code = description;
    stored_.is_big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    const auto* const found = std::ranges::find_if(
        npy_types, [&](const NpyType& row) { return code == row.code || code == row.letter || code == row.name; });
    if (found == npy_types.end())
      file_.refuse("its dtype is {} ({}), which no tensor can hold", excerpt(description), kind_of_unsupported(code));
    stored_.type = found->type;
  }

  void order() {
    const std::string word = text_.word();
    if (word != "True" && word != "False") text_.refuse_for_lack_of("True or False");
    stored_.is_column_major = word == "True";
  }

  void extent() {
    std::string word = text_.word();
    if (word.ends_with('L')) word.pop_back();  // Python 2's suffix for a long integer.
    stored_.shape.push_back(text_.to_size(word));
  }

  const Input& file_;
  HeaderScanner text_;
  StoredTensor stored_;
};

void check_magic(const Input& file) {
  const std::string beginning = file.text_at(0, std::ssize(npy_magic));
  if (is_zip(beginning)) file.refuse("it is a zip archive, such as an .npz, and not an .npy file; use load_npz");
  if (!npy_magic.starts_with(beginning)) file.refuse("it is not an .npy file: its magic number is wrong");
}

/// The size of the field that holds the header's length. The format's versions differ only in this size, and in how the
/// names in structured dtypes are encoded.
int bytes_of_length(const Input& file) {
  file.require_bytes(0, length_offset, "the magic number with the version");
  const std::uint64_t major = file.integer_at(version_offset, 1);
  const std::uint64_t minor = file.integer_at(version_offset + 1, 1);
  if (major < 1 || major > 3 || minor != 0)
    file.refuse("it has version {}.{} of the .npy format, and only 1.0, 2.0 and 3.0 are known", major, minor);
  return major == 1 ? 2 : 4;
}

}  // namespace

StoredTensor read_npy_header(const Input& file) {
  check_magic(file);
  const int length_bytes = bytes_of_length(file);
  file.require_bytes(length_offset, length_bytes, "the header's length");
  const auto length = static_cast<std::int64_t>(file.integer_at(length_offset, length_bytes));
  file.require_bytes(length_offset + length_bytes, length, "the header");
  if (length > max_header_bytes) file.refuse("its header has {} bytes, and the limit is {}", length, max_header_bytes);
  try {
    StoredTensor stored = DictionaryParser(file, length_offset + length_bytes, length).parse();
    file.require_bytes(stored.offset, stored.byte_count, "the array");
    file.require_end(stored.offset + stored.byte_count);
    return stored;
  } catch (const ShapeError& error) {
    file.refuse("{}", error.what());
  }
}

std::string npy_header(DType dtype, const Shape& shape) {
  constexpr std::size_t alignment = 64;
  constexpr std::size_t digits_to_grow_into = 21;

  const auto* const row = std::ranges::find(npy_types, name_of(dtype), &NpyType::name);
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(dtype) == 1 ? '|' : '<',
                  row->code, fmt::join(shape, ", "), shape.ndim() == 1 ? "," : "");
  // This room lets other programs append rows in place.
  if (shape.ndim() > 0) text.append(digits_to_grow_into - std::to_string(shape[0]).size(), ' ');
  const std::size_t unpadded = length_offset + 2 + text.size() + 1;
  text.append(alignment - unpadded % alignment, ' ').append("\n");

  std::string header(npy_magic);
  header.append({1, 0, static_cast<char>(text.size() & 0xFF), static_cast<char>(text.size() >> 8)});
  return header + text;
}

}  // namespace kroton::io
