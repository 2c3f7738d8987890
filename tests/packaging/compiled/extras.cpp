#include <nlohmann/json_fwd.hpp>
#include <ropekit/eigen.hpp>
#include <ropekit/readers.hpp>

int main() {
  Eigen::VectorXf x(8);
  const auto model = ropekit::readers::load_model("engine");
  return model && ropekit::token_columns(x, 4)->layout.heads == 2 ? 0 : 1;
}
