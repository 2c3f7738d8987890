// Compiles as it is. Each MISUSE macro adds a line that must not.
#include "ropekit/ropekit.hpp"

#if defined(MISUSE_STRIDED_IDS) || defined(MISUSE_COLUMN_MAJOR) || defined(MISUSE_EXPRESSION) || \
    defined(MISUSE_TEMPORARY)
#include "ropekit/eigen.hpp"
#endif

constexpr ropekit::Plan plan =
    ropekit::make_plan({.head_dim = 8, .theta = 1e4, .pairing = ropekit::Pairing::half}).value();

ropekit::Status use(ropekit::View<float> x, [[maybe_unused]] ropekit::View<ropekit::Float16> half) {
  const auto first = ropekit::Positions::start(0);
#ifdef MISUSE_INVALID_SPEC
  constexpr auto odd = ropekit::make_plan({7, 1e4, ropekit::Pairing::half}).value();
#elif defined(MISUSE_ELEMENT_TYPE)
  ropekit::normed(ropekit::View<double>{}, {});
#elif defined(MISUSE_NO_SCALE)
  ropekit::into(x, ropekit::View<ropekit::Float8E4M3>{});
#elif defined(MISUSE_EIGHT_BIT_INPUT)
  ropekit::into(ropekit::View<std::int8_t>{}, x);
#elif defined(MISUSE_TWO_OUTPUTS)
  ropekit::into(ropekit::into(x, x), half);
#elif defined(MISUSE_TWO_NORMS)
  ropekit::as_key(ropekit::normed(x, {}), {});
#elif defined(MISUSE_TENSOR_AFTER_PART)
  ropekit::apply(plan, first, x, ropekit::Part{}, half);
#elif defined(MISUSE_FIVE_TENSORS)
  ropekit::apply(plan, first, x, x, x, x, x);
#elif defined(MISUSE_STRIDED_IDS)
  ropekit::Positions::ids(Eigen::MatrixXi(2, 2).row(1));
#elif defined(MISUSE_COLUMN_MAJOR)
  ropekit::token_rows(Eigen::Map<Eigen::MatrixXf>(x.data, 8, 8), 8);
#elif defined(MISUSE_EXPRESSION)
  ropekit::token_columns(Eigen::MatrixXf::Zero(8, 8), 8);
#elif defined(MISUSE_TEMPORARY)
  ropekit::token_columns(Eigen::MatrixXf(8, 8), 8);
#endif
  return ropekit::apply<plan>(first, x);
}
