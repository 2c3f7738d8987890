// Eigen objects as views, and visual features. Link ropekit::eigen.
#pragma once

#include "ropekit/interop/eigen_views.hpp"
#include "ropekit/interop/visual.hpp"
