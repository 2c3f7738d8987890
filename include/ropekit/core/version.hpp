#pragma once

namespace ropekit {

/// The library's version, as MAJOR.MINOR.PATCH.
inline constexpr char version[] = "0.3.0";

}  // namespace ropekit
