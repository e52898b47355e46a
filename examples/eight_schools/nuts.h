#pragma once

// The No-U-Turn sampler of Hoffman and Gelman, with Betancourt's multinomial choice of the next point.

#include <kroton/kroton.h>

#include <functional>

using LogDensity = std::function<kroton::Variable(const kroton::Variable& position)>;

struct Transition {
  kroton::Variable position;
  /// The mean probability with which the path's points would be accepted. It shows whether the step is too long.
  kroton::Variable acceptance;
  /// Whether the path ran into a region that is too narrow for the step.
  kroton::Variable has_diverged;
};

/// One move of one chain, from a float64 vector, by leapfrog steps of the given length.
Transition no_u_turn(const LogDensity& log_density, const kroton::Variable& position, const kroton::Variable& step,
                     kroton::RandomStreams& random);
