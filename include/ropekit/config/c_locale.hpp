#pragma once

#include <clocale>
#if __has_include(<xlocale.h>)
#include <xlocale.h>
#endif

#include "ropekit/core/linkage.hpp"

namespace ropekit::detail::config::inline ROPEKIT_ISA {

// Puts this thread in the C locale for a scope. nlohmann_json reads numbers with strtod, and drops
// their decimals where the locale's decimal point is more than one byte.
class CLocale {
 public:
#ifdef LC_ALL_MASK
  CLocale() : c_(newlocale(LC_ALL_MASK, "C", {})), before_(uselocale(c_)) {}
  CLocale(const CLocale&) = delete;
  CLocale& operator=(const CLocale&) = delete;
  ~CLocale() {
    uselocale(before_);
    if (c_ != locale_t{}) freelocale(c_);
  }

 private:
  locale_t c_;
  locale_t before_;
#endif
};

}  // namespace ropekit::detail::config::inline ROPEKIT_ISA
