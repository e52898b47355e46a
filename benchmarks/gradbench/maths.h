#pragma once

// GradBench's problems as graphs, written from their mathematical definitions. The tool and the sweep both use them.

#include <kroton/kroton.h>

#include <cstdint>
#include <vector>

namespace gradbench {

namespace kr = kroton;
using V = kr::Variable;

/// gmm: a mixture of k Gaussians in d dimensions. Each precision matrix is Q'Q, where Q is lower triangular.
struct Mixture {
  /// The logits of the weights [k], and the means [k, d].
  V alpha, mu;
  /// The logarithm of each Q's diagonal [k, d], and the rest of each Q, column by column [k, d (d - 1) / 2].
  V q, l;
};
/// Each Q.
V gmm_factors(const Mixture& mixture, std::int64_t d);
/// The log likelihood of the `n` rows of `x`, without its constant term.
V gmm_likelihood(const Mixture& mixture, const V& factors, const V& x, std::int64_t n);

/// ba: observations of points by cameras.
struct Bundle {
  std::int64_t camera_count, point_count, observation_count;
  V cameras, points;
  /// These have a row for each observation. The indices are int32.
  V weights, features, which_camera, which_point;
};
/// Two residuals for each observation.
V ba_reprojection_errors(const Bundle& bundle);
V ba_weight_errors(const Bundle& bundle);
/// The Jacobian of both kinds of error, in compressed rows: the values, their columns, and where each row starts.
std::vector<V> ba_jacobian(const Bundle& bundle);

/// ht: a skinned hand. Bones 2 to 4 are the first finger's joints, bones 6 to 8 the second's, and so on.
struct Hand {
  static constexpr std::int64_t bones = 22, parameters = 26;
  /// Each bone's parent, which is an earlier bone or -1.
  V parents;
  /// Each bone's 4 x 4 transforms at rest: relative to its parent, and from the mesh to the bone.
  V rest, unbind;
  /// For each vertex, its homogeneous position at rest and the weight of each bone.
  V mesh, skin;
  bool is_mirrored = false;
};
/// The vertices in the pose `theta`, which is a rotation, a translation and the angles of the joints.
V ht_vertices(const Hand& hand, const V& theta);
/// For each row of vertex numbers in `triangles`, the point whose barycentric coordinates are that row of `us`.
V ht_surface_points(const V& vertices, const V& triangles, const V& us);
/// The Jacobian of flat `errors`. An error depends on only one row of `us`, so `us` needs only the first two columns.
V ht_jacobian(const V& errors, const V& us, const V& theta);

/// lstm: the loss in predicting each row of `text` from the rows before it. The weight matrices are diagonal.
V lstm_loss(const V& weights, const V& extra, const V& first_state, const V& text, int layers);

/// kmeans: the sum of the squared distances from each point to the nearest centre.
V kmeans_cost(const V& points, const V& centres);
/// The cost's gradient and the diagonal of its Hessian, for a step of Newton's method.
std::vector<V> kmeans_derivatives(const V& points, const V& centres);

/// llsq: half the squared distance between the sign function and the polynomial with coefficients `x`, at points `t`.
V llsq_cost(const V& x, const V& t);

/// lse: written out, because the eval asks tools not to use a built-in that has its own derivative.
V log_sum_exp(const V& x);

/// det: the determinant of an n x n matrix, expanded by minors.
V det_by_minors(const V& a, int n);

/// ode: y(2) by Runge-Kutta steps, where y(0) = 0, y[0]' = x[0] and y[i]' = x[i] y[i - 1].
V ode_solution(const V& x, std::int64_t steps);

/// particle and saddle take a derivative of a loop that has another derivative inside.
struct Directions {
  kr::Direction outer, inner;
};
/// The offset of a charge that makes a particle land at the origin, by descent from `start`.
V particle_control(const V& start, Directions directions);
/// The x and y of min over x of max over y of |x|^2 - |y|^2, concatenated, by descents from `start`.
V saddle_point(const V& start, Directions directions);

}  // namespace gradbench
