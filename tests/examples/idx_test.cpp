#include "fashion_mnist/idx.h"

#include <fstream>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

using namespace std::string_literals;

Tensor read_from(const std::string& bytes) {
  std::ofstream("idx_test.gz", std::ios::binary) << bytes;
  return examples::read_idx("idx_test.gz");
}

TEST_CASE("An IDX file gives a tensor of bytes, or says what is wrong with it") {
  const std::string header = "\0\0\10\2\0\0\0\2\0\0\0\3"s;
  CHECK(read_from(header + "\0\1\2\3\4\5"s) == counting({2, 3}, DType::UInt8));
  CHECK_THROWS_WITH(read_from(header + "\1\2"), "idx_test.gz: its 2 bytes do not make the shape [2, 3]");
  CHECK_THROWS_WITH(read_from(header.substr(0, 9)), ContainsSubstring("ends within its header"));
  CHECK_THROWS_WITH(read_from("<html>"), ContainsSubstring("not an IDX file"));
  CHECK_THROWS_WITH(read_from("\x1f\x8b\10\0\0"s), "idx_test.gz: unexpected end of file");
  CHECK_THROWS_WITH(examples::read_idx("missing.gz"), ContainsSubstring("missing.gz: No such file"));
}

}  // namespace
}  // namespace kroton::testing
