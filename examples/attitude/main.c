// Simulates a tumbling drone with noisy sensors and a biased gyroscope, and follows it with the exported filter.

#include "../bare_metal/platform.h"
#include "attitude.h"

enum { StateSize = 7, Steps = 2000 };

static unsigned char workspace[ATTITUDE_WORKSPACE_BYTES];
// The filter starts level, and knows of no bias.
static float states[2][StateSize] = {{1}};
static float covariances[2][StateSize * StateSize];
static float gyroscope[3];
static float directions[6];
static attitude_call call = {
    .gyroscope = gyroscope, .directions = directions, .workspace = workspace, .workspace_bytes = sizeof workspace};

// The truth. The drone starts tilted by 33 degrees.
static float attitude[4] = {0.96F, 0.28F, 0, 0};
static const float bias[3] = {0.05F, -0.03F, 0.02F};

/// From -size to size.
static float noise(float size) {
  static uint32_t random = 1;
  random = random * 1664525U + 1013904223U;
  return size * ((float)(random >> 8) * 0x1p-23F - 1);
}

static float cross(const float* a, const float* b, int i) {
  return a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
}

static void turn(const float* rates) {
  float next[4];
  next[0] = attitude[0];
  for (int i = 0; i < 3; ++i) {
    next[0] -= 0.005F * attitude[i + 1] * rates[i];
    next[i + 1] = attitude[i + 1] + 0.005F * (attitude[0] * rates[i] + cross(attitude + 1, rates, i));
  }
  const float squares = next[0] * next[0] + next[1] * next[1] + next[2] * next[2] + next[3] * next[3];
  for (int i = 0; i < 4; ++i) attitude[i] = next[i] * (3 - squares) / 2;
}

static void sense(const float* direction, float* seen) {
  float inner[3];
  for (int i = 0; i < 3; ++i) inner[i] = cross(attitude + 1, direction, i) - attitude[0] * direction[i];
  for (int i = 0; i < 3; ++i) seen[i] = direction[i] + 2 * cross(attitude + 1, inner, i) + noise(0.03F);
}

static void report(const char* what, const float* estimate, const float* truth, int count, float bound, int* misses) {
  float squares = 0;
  for (int i = 0; i < count; ++i) squares += (estimate[i] - truth[i]) * (estimate[i] - truth[i]);
  const int is_near = squares < bound * bound;
  print(is_near ? "Found " : "Lost ");
  print(what);
  *misses += !is_near;
}

int run(void) {
  static const float gravity[3] = {0, 0, 1};
  static const float north[3] = {0.6F, 0, 0.8F};
  for (int i = 0; i < StateSize; ++i) covariances[0][i * StateSize + i] = i < 4 ? 0.1F : 0.01F;
  for (int step = 0; step < Steps; ++step) {
    float rates[3];
    for (int i = 0; i < 3; ++i) {
      rates[i] = (step / (300 + 100 * i) % 2 == 0 ? 0.5F : -0.4F) * (float)(i + 1);
      gyroscope[i] = rates[i] + bias[i] + noise(0.02F);
    }
    turn(rates);
    sense(gravity, directions);
    sense(north, directions + 3);
    call.estimate = states[step % 2];
    call.covariance = covariances[step % 2];
    call.next_estimate = states[1 - step % 2];
    call.next_covariance = covariances[1 - step % 2];
    if (attitude_run(&call) != ATTITUDE_OK) return 1;
  }
  int misses = 0;
  report("the attitude, to within 1 degree.\n", states[Steps % 2], attitude, 4, 0.0087F, &misses);
  report("the gyroscope's bias, to within 0.005 radians a second.\n", states[Steps % 2] + 4, bias, 3, 0.005F, &misses);
  return misses;
}
