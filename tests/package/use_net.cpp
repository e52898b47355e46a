#include "net.h"

int main() {
  const double x = 2;
  double y = 0;
  net_call call{};
  call.x = &x;
  call.y = &y;
  return net_run(&call) == NET_OK && y == 42 ? 0 : 1;
}
