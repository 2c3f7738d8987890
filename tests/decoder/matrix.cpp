#include "matrix.hpp"

namespace decoder {

Matrix times_transposed(const Eigen::Ref<const Matrix>& x, const Eigen::Ref<const Matrix>& weight) {
  return x * weight.transpose();
}

Matrix rms_norm(Matrix x, const Matrix& weight, float epsilon) {
  for (auto row : x.rowwise()) {
    row /= std::sqrt(row.squaredNorm() / static_cast<float>(x.cols()) + epsilon);
    if (weight.size() != 0) row.array() *= weight.array();
  }
  return x;
}

Vector softmax(const Vector& x) {
  const Vector powers = (x.array() - x.maxCoeff()).exp();
  return powers / powers.sum();
}

}  // namespace decoder
