#pragma once

// Whether Markov chains have mixed, as in chapter 11 of Gelman and others, "Bayesian Data Analysis".

#include <kroton/kroton.h>

struct Diagnostics {
  /// Near 1 if the halves of all chains agree. Above 1.01 they have not run for long enough.
  kroton::Variable r_hat;
  /// How many independent draws would estimate the mean as well.
  kroton::Variable effective_size;
};

/// `draws` has a row for each chain, of at least 4 draws.
Diagnostics diagnose(const kroton::Variable& draws);
