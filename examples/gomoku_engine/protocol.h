#pragma once

// The brain's side of the Gomocup (Piskvork) protocol: https://plastovicka.github.io/protocl2en.htm

#include <istream>
#include <ostream>

#include "gomoku_engine/board.h"

namespace gomoku::engine {

/// Answers commands until END, the end of the input, or an answer that cannot be written.
/// A command that is answered with ERROR leaves the position as it was.
void play(std::istream& in, std::ostream& out, const Policy& policy);

}  // namespace gomoku::engine
