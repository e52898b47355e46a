// An extended Kalman filter for the attitude of a drone, from a gyroscope, an accelerometer and a compass. Only the
// physics is written out: `jacobian` derives the two matrices that the filter needs.

#include <kroton/export.h>
#include <kroton/kroton.h>

#include <iostream>

namespace kr = kroton;
using kr::slice;
using V = const kr::Variable&;

namespace {

constexpr double seconds_per_step = 0.01;

kr::Variable vector(std::initializer_list<double> elements) {
  return kr::constant(kr::array(elements).astype(kr::DType::Float32));
}

/// The state is the attitude as a quaternion, and then the gyroscope's bias.
kr::Variable move(V state, V gyroscope) {
  const auto real = state[slice(0, 1)], axis = state[slice(1, 4)], bias = state[slice(4, 7)];
  const auto half_turn = (gyroscope - bias) * (seconds_per_step / 2);
  const auto turned =
      kr::concatenate({real - kr::dot(axis, half_turn), axis + real * half_turn + kr::cross(axis, half_turn)});
  return kr::concatenate({turned / kr::sqrt(kr::dot(turned, turned)), bias});
}

/// The directions of gravity and of the magnetic field, as the drone sees them.
kr::Variable measure(V state) {
  const auto real = state[0], axis = state[slice(1, 4)];
  const auto seen = [&](V direction) {
    return direction + 2 * kr::cross(axis, kr::cross(axis, direction) - real * direction);
  };
  return kr::concatenate({seen(vector({0, 0, 1})), seen(vector({0.6, 0, 0.8}))});
}

kr::Function make_filter() {
  const auto input = [](const kr::Shape& shape, const char* name) {
    return kr::input({kr::DType::Float32, shape}, name);
  };
  const auto state = input({7}, "estimate"), covariance = input({7, 7}, "covariance");
  const auto gyroscope = input({3}, "gyroscope"), directions = input({6}, "directions");

  const auto predicted = move(state, gyroscope);
  const auto f = kr::jacobian(predicted, state);
  const auto drift = kr::diag(vector({1e-7, 1e-7, 1e-7, 1e-7, 1e-9, 1e-9, 1e-9}));
  const auto p = kr::dot(kr::dot(f, covariance), kr::transpose(f)) + drift;

  const auto expected = measure(predicted);
  const auto h = kr::jacobian(expected, predicted);
  const auto hp = kr::dot(h, p);
  const auto root = kr::cholesky(kr::dot(hp, kr::transpose(h)) + 1e-3 * kr::eye(6, kr::DType::Float32));
  const auto gain = kr::transpose(kr::cho_solve(root, hp));
  const auto corrected = p - kr::dot(gain, hp);
  return kr::function({state, covariance, gyroscope, directions},
                      {(predicted + kr::dot(gain, directions - expected)).named("next_estimate"),
                       ((corrected + kr::transpose(corrected)) / 2).named("next_covariance")});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: export_attitude TARGET libattitude.a");
  kr::export_function(argv[2], make_filter(), {.target = argv[1]});
} catch (const std::exception& error) {
  std::cerr << "export_attitude: " << error.what() << '\n';
  return 2;
}
