#pragma once

// The numbers of the zip format, as PKWARE's APPNOTE.TXT gives them.
//
// An archive is its members, each after a local header, then a central directory that lists them, then an end record
// that points to the directory. Zip64 adds 8-byte fields for the numbers that do not fit in the older ones.

#include <cstdint>
#include <string_view>

namespace kroton::io::zip {

inline constexpr std::string_view local_header = "PK\3\4";
inline constexpr std::string_view directory_entry = "PK\1\2";
inline constexpr std::string_view end_record = "PK\5\6";
inline constexpr std::string_view zip64_end_record = "PK\6\6";
inline constexpr std::string_view zip64_locator = "PK\6\7";

inline constexpr int stored = 0;
inline constexpr int deflated = 8;

inline constexpr int encrypted_flag = 1;
inline constexpr int utf8_flag = 1 << 11;

inline constexpr int zip64_extra_field = 1;
/// In a 4-byte field, this value means that the real number is in the zip64 extra field.
inline constexpr std::int64_t see_zip64 = 0xFFFFFFFF;

}  // namespace kroton::io::zip
