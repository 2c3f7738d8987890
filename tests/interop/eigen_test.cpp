#include "ropekit/eigen.hpp"

#include <unsupported/Eigen/CXX11/Tensor>

#include "cpu/kernel_test.hpp"

namespace test {
namespace {

using ropekit::token_columns;
using ropekit::token_rows;
template <class T>
using Rows = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Rotates a block in the middle of a [5 tokens, 40] matrix through `view_of`.
template <class T, class ViewOf>
void check_block(ViewOf view_of) {
  Rows<T> m = Rows<float>::Random(5, 40).cast<T>();
  const Rows<T> before = m;
  const auto view = view_of(m);
  REQUIRE_OK(view);
  CHECK(view->data == &m(1, 8));
  REQUIRE_OK(kernels::apply(plan_of(plain(8)), Positions::start(3), *view));
  Tensor want(ropekit::dtype_of<T>, dense(1, 3, 2, 8), 1);
  Eigen::Map<Rows<T>> block(want.view<T>().data, 3, 16);
  block = before.block(1, 8, 3, 16);
  REQUIRE_OK(rotate(plan_of(plain(8)), Positions::start(3), want));
  Rows<T> expected = before;
  expected.block(1, 8, 3, 16) = block;
  CHECK((m == expected && m != before));
}

TEST_CASE("blocks and maps are views without a copy") {
  const auto block = [](auto& m) { return token_rows(m.block(1, 8, 3, 16), 8); };
  check_block<float>(block);
  check_block<Eigen::half>(block);
  check_block<Eigen::bfloat16>(block);
  check_block<float>([](auto& m) {
    return token_columns(
        Eigen::Map<Eigen::MatrixXf, 0, Eigen::OuterStride<>>(&m(1, 8), 16, 3, {40}), 8);
  });
}

TEST_CASE("vectors and tensors are views, and layouts that cannot work are refused") {
  Eigen::MatrixXf m = Eigen::MatrixXf::Zero(16, 4);
  CHECK(token_columns(m, 8)->layout.tokens == 4);
  CHECK(token_columns(m.col(1), 8)->layout.heads == 2);
  CHECK_REFUSED(invalid_argument, "16 apart", token_rows(m.row(0), 4));
  CHECK_REFUSED(invalid_argument, "not whole heads of 6", token_columns(m, 6));
  static_assert(!ropekit::Rotatable<decltype(*token_columns(std::as_const(m), 8))>);

  Eigen::Tensor<float, 4, Eigen::RowMajor> outer_first(2, 3, 5, 8);
  Eigen::Tensor<Eigen::half, 3> inner_first(8, 5, 3);
  Eigen::TensorMap<Eigen::Tensor<float, 4>> map(outer_first.data(), 8, 5, 3, 2);
  const auto sizes = [](const auto& view) {
    const Layout& l = view.layout;
    return Ids{l.batch, l.tokens, l.heads, l.head_dim, l.token_stride, l.head_stride};
  };
  CHECK(sizes(ropekit::bthd(outer_first)) == Ids{2, 3, 5, 8, 40, 8});
  CHECK(sizes(ropekit::bhtd(map)) == Ids{2, 5, 3, 8, 8, 40});
  CHECK(sizes(ropekit::thd(inner_first)) == Ids{1, 3, 5, 8, 40, 8});
  CHECK(ropekit::bthd(map).data == outer_first.data());
}

template <class Matrix>
void check_features() {
  using T = typename Matrix::Scalar;
  Matrix hidden = Matrix::Constant(5, 19, T(-0.0F));  // adding zero would flip this sign
  const Matrix features = Rows<float>::Random(2, 19).cast<T>();
  const int rows[] = {1, 4};
  REQUIRE_OK(ropekit::replace_rows(hidden, features, rows));
  CHECK((hidden.row(1) == features.row(0) && hidden.row(4) == features.row(1)));
  for (const int part : {0, 1, 2})
    REQUIRE_OK(ropekit::add_to_rows(hidden.topRows(5), features, rows, {part, 3}));
  for (int d = 0; d < 19; ++d) {
    for (const int i : {0, 1}) CHECK(float{hidden(rows[i], d)} == 2 * float{features(i, d)});
    for (const int row : {0, 2, 3}) CHECK(std::signbit(float{hidden(row, d)}));
  }
}

TEST_CASE("visual features reach their rows and no others") {
  check_features<Rows<float>>();
  check_features<Eigen::MatrixXf>();
  check_features<Rows<Eigen::bfloat16>>();

  Eigen::MatrixXf hidden = Eigen::MatrixXf::Zero(5, 3);
  const Eigen::MatrixXf features = Eigen::MatrixXf::Ones(2, 3);
  CHECK_REFUSED(invalid_argument, "rows[1] is 5",
                ropekit::replace_rows(hidden, features, Ids{0, 5}));
  CHECK_REFUSED(invalid_argument, "rows[1] is 2",
                ropekit::add_to_rows(hidden, features, Ids{2, 2}));
  CHECK_REFUSED(invalid_argument, "rows[0] is -1",
                ropekit::add_to_rows(hidden, features, Ids{-1, 2}));
  CHECK_REFUSED(invalid_argument, "must be [3, 3]",
                ropekit::add_to_rows(hidden, features, Ids{0, 1, 2}));
  CHECK_REFUSED(invalid_argument, "must be [2, 3]",
                ropekit::add_to_rows(hidden, features.leftCols(2), Ids{0, 1}));
  CHECK_REFUSED(invalid_argument, "overlaps",
                ropekit::add_to_rows(hidden, hidden.topRows(2), Ids{0, 1}));
  CHECK(hidden.isZero(0));
}

}  // namespace
}  // namespace test
