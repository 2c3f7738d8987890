#include <ropekit/config.hpp>
#include <ropekit/eigen.hpp>

int main() {
  Eigen::VectorXf x(8);
  return ropekit::token_columns(x, 4)->layout.heads == 2 ? 0 : 1;
}
