#include "io/formats/safetensors_header.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "io/formats/checksum.h"
#include "io/formats/header_scanner.h"
#include "io/formats/json_string.h"

namespace kroton::io {
namespace {

/// The deepest nesting allowed in a field that the format does not define. Such a field is skipped, as it is by the
/// reference library.
constexpr int max_unknown_value_depth = 32;

StoredType type_of(std::string_view dtype_name) {
  const auto* const found = std::ranges::find(safetensors_types, dtype_name, &SafetensorsType::name);
  return found != safetensors_types.end() ? found->type : StoredType{.encoding = Encoding::Unsupported};
}

/// The parser follows the format's structure and builds no JSON document, so it stops at the first token that does not
/// belong.
class HeaderParser {
 public:
  HeaderParser(const Input& file, std::int64_t length)
      : file_(file), text_(file, safetensors_length_bytes, length), data_offset_(safetensors_length_bytes + length) {}

  SafetensorsHeader parse() {
    SafetensorsHeader header;
    bool has_metadata = false;
    object([&](const std::string& key) {
      if (key != metadata_key) return header.tensors.emplace(key, tensor(key)).second;
      header.metadata = metadata();
      const bool is_first = !has_metadata;
      has_metadata = true;
      return is_first;
    });
    text_.expect_end();
    return header;
  }

 private:
  template <class Action>
  void sequence(char open, char close, const Action& item) {
    text_.expect(open);
    if (text_.accept(close)) return;
    do {
      item();
    } while (text_.accept(','));
    text_.expect(close);
  }

  /// `member` reads the value of a key, and returns false if the key is a duplicate.
  template <class Action>
  void object(const Action& member) {
    sequence('{', '}', [&] {
      const std::string key = string();
      text_.expect(':');
      if (!member(key)) file_.refuse("its header has the key {} twice", excerpt(key));
    });
  }

  std::string string() {
    const std::string literal = text_.string_literal('"');
    std::optional<std::string> text = from_json_string(literal);
    if (!text) {
      file_.refuse("the string {} in its header is not UTF-8, or has a wrong escape",
                   excerpt(std::string_view(literal).substr(1, literal.size() - 2)));
    }
    return std::move(*text);
  }

  std::int64_t size() { return text_.to_size(text_.word()); }

  void skip_value(int depth) {
    if (depth > max_unknown_value_depth) file_.refuse("its header is nested too deeply");
    if (text_.is_next('{')) {
      object([&](const std::string& /*key*/) {
        skip_value(depth + 1);
        return true;
      });
    } else if (text_.is_next('[')) {
      sequence('[', ']', [&] { skip_value(depth + 1); });
    } else if (text_.is_next('"')) {
      string();
    } else if (text_.word().empty()) {
      text_.refuse_for_lack_of("a value");
    }
  }

  std::map<std::string, std::string> metadata() {
    std::map<std::string, std::string> entries;
    if (text_.is_next('{')) {
      object([&](const std::string& key) {
        if (!text_.is_next('"')) file_.refuse("its metadata {} is not a string", excerpt(key));
        return entries.emplace(key, string()).second;
      });
    } else if (text_.word() != "null") {
      file_.refuse("its metadata is not a map of strings");
    }
    return entries;
  }

  std::pair<std::int64_t, std::int64_t> offsets() {
    text_.expect('[');
    const std::int64_t begin = size();
    text_.expect(',');
    const std::int64_t end = size();
    text_.expect(']');
    return {begin, end};
  }

  StoredTensor tensor(const std::string& name) try {
    StoredTensor stored{.file = &file_, .name = name};
    std::int64_t begin = 0;
    std::int64_t end = 0;
    std::set<std::string> fields;
    object([&](const std::string& field) {
      if (field == "dtype") {
        stored.dtype_name = string();
        stored.type = type_of(stored.dtype_name);
      } else if (field == "shape") {
        sequence('[', ']', [&] { stored.shape.push_back(size()); });
      } else if (field == "data_offsets") {
        std::tie(begin, end) = offsets();
      } else {
        skip_value(1);
        return true;
      }
      return fields.insert(field).second;
    });
    for (const char* field : {"dtype", "shape", "data_offsets"}) {
      if (!fields.contains(field)) file_.refuse("{} has no \"{}\"", excerpt(name), field);
    }
    stored.byte_count = end - begin;
    if (stored.type.encoding == Encoding::Unsupported) {
      if (end < begin) file_.refuse("{} has the offsets {} to {}", excerpt(name), begin, end);
    } else if (stored.byte_count != stored.needed_bytes()) {
      file_.refuse("{} has the offsets {} to {}, and its dtype and shape need {} bytes", excerpt(name), begin, end,
                   stored.needed_bytes());
    }
    if (const std::int64_t data_bytes = file_.size() - data_offset_; end > data_bytes)
      file_.refuse("it is truncated: {} ends at byte {} of the data, of which there are {}", excerpt(name), end,
                   data_bytes);
    stored.offset = data_offset_ + begin;
    return stored;
  } catch (const ShapeError& error) {
    file_.refuse("{}: {}", excerpt(name), error.what());
  }

  const Input& file_;
  HeaderScanner text_;
  std::int64_t data_offset_;
};

std::int64_t header_length(const Input& file) {
  // The format has no magic number. The nearest thing is the opening brace, which white space may precede.
  const std::string beginning = file.text_at(0, safetensors_length_bytes + 1);
  if (std::ssize(beginning) > safetensors_length_bytes && beginning.back() != '{' && !begins_as_safetensors(file)) {
    if (is_zip(beginning))
      file.refuse(
          "it is a zip archive, such as an .npz or what torch.save writes, and not a safetensors file; load_npz reads "
          "an .npz");
    if (beginning.starts_with(npy_magic)) file.refuse("it is an .npy file, and not a safetensors file");
    file.refuse("it is not a safetensors file: its header does not begin with '{{'");
  }
  file.require_bytes(0, safetensors_length_bytes, "the header's length");
  const std::uint64_t length = file.integer_at(0, safetensors_length_bytes);
  if (length > max_safetensors_header_bytes)
    file.refuse("its header has {} bytes, and the limit is {}", length, max_safetensors_header_bytes);
  file.require_bytes(safetensors_length_bytes, static_cast<std::int64_t>(length), "the header");
  return static_cast<std::int64_t>(length);
}

/// Checks that the tensors fill the data with no hole and no overlap. This also keeps a small file from asking for a
/// lot of memory.
void check_tiling(const Input& file, const SafetensorsHeader& header, std::int64_t data_offset) {
  std::vector<std::tuple<std::int64_t, std::int64_t, std::string_view>> ranges;
  for (const auto& [name, stored] : header.tensors) ranges.emplace_back(stored.offset, stored.byte_count, name);
  std::ranges::sort(ranges);
  std::int64_t covered = data_offset;
  std::string_view previous;
  for (const auto& [offset, byte_count, name] : ranges) {
    if (offset < covered) file.refuse("{} overlaps {}", excerpt(name), excerpt(previous));
    if (offset > covered) file.refuse("it has a hole of {} bytes before {}", offset - covered, excerpt(name));
    covered += byte_count;
    previous = name;
  }
  file.require_end(covered);
}

}  // namespace

bool begins_as_safetensors(const Input& file) {
  return file.size() >= safetensors_length_bytes &&
         file.integer_at(0, safetensors_length_bytes) <= max_safetensors_header_bytes;
}

SafetensorsHeader read_safetensors_header(const Input& file) {
  const std::int64_t length = header_length(file);
  SafetensorsHeader header = HeaderParser(file, length).parse();
  check_tiling(file, header, safetensors_length_bytes + length);
  take_checksum(file, header);
  return header;
}

}  // namespace kroton::io
