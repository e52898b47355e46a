#pragma once

// A tool's side of GradBench's protocol: each line of JSON that an eval sends gets one line of JSON in response.

#include <iosfwd>

namespace gradbench {

/// Responds to each message until `messages` ends. A message that cannot be carried out gets a response with
/// "success": false and an "error". Exception: a response needs the message's "id", so a line that is not a JSON object
/// with an "id" is a `std::invalid_argument`.
void serve(std::istream& messages, std::ostream& responses);

}  // namespace gradbench
