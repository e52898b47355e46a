#pragma once

// The whole library, except the opt-in headers: ceres.h, eigen.h, eigen_sparse.h, io.h, ipopt.h, mpi.h and nn.h.

#include <kroton/assertion.h>
#include <kroton/call_site.h>
#include <kroton/config.h>
#include <kroton/convolution.h>
#include <kroton/derivatives.h>
#include <kroton/elementwise.h>
#include <kroton/errors.h>
#include <kroton/extend.h>
#include <kroton/function.h>
#include <kroton/grad.h>
#include <kroton/graph.h>
#include <kroton/indexing.h>
#include <kroton/inputs.h>
#include <kroton/linalg.h>
#include <kroton/losses.h>
#include <kroton/numeric.h>
#include <kroton/print.h>
#include <kroton/products.h>
#include <kroton/profile.h>
#include <kroton/random.h>
#include <kroton/reductions.h>
#include <kroton/rewrite.h>
#include <kroton/scan.h>
#include <kroton/shaping.h>
#include <kroton/shared.h>
#include <kroton/sparse.h>
#include <kroton/tensor.h>
#include <kroton/transform.h>
#include <kroton/variable.h>
#include <kroton/with_update.h>
