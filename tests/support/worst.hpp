#pragma once

#include <cmath>

namespace test {

// The largest magnitude among some errors. One NaN makes it NaN for good, so that `worst <= bound`
// fails; std::max would drop the NaN, or what came before it.
class WorstError {
 public:
  void add(long double error) {
    if (std::isnan(error) || std::abs(error) > worst_) worst_ = std::abs(error);
  }
  double value() const { return static_cast<double>(worst_); }

 private:
  long double worst_ = 0;
};

}  // namespace test
