// The decoder's arithmetic, on matrices with one row for each token.
#pragma once

#include <Eigen/Core>

namespace decoder {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::RowVectorXf;
using Eigen::Index;

// The only product in the decoder, so that Eigen compiles it once.
Matrix times_transposed(const Eigen::Ref<const Matrix>& x, const Eigen::Ref<const Matrix>& weight);
// Normalises each row. An empty `weight` is all ones.
Matrix rms_norm(Matrix x, const Matrix& weight, float epsilon);
Vector softmax(const Vector& x);

}  // namespace decoder
