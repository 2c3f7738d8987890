// Pushes all data and code out of this core's caches. Branch predictors keep what they learnt.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <vector>

namespace bench {

class CacheFlusher {
 public:
  void flush() const {
    // Reads leave clean lines behind, so the code that is timed next pays for no write-back.
    const volatile char* bytes = memory_.data();
    for (std::size_t i = 0; i < memory_.size(); i += cache_line) static_cast<void>(+bytes[i]);
    run_through_other_code();
  }

 private:
  static constexpr std::size_t cache_line = 64;

  // This is a large guess where the system does not tell.
  static std::size_t last_level_bytes() {
#ifdef _SC_LEVEL3_CACHE_SIZE
    if (const long bytes = sysconf(_SC_LEVEL3_CACHE_SIZE); bytes > 0) {
      return static_cast<std::size_t>(bytes);
    }
#endif
    return std::size_t{64} << 20;
  }

  // On many CPUs, data displaces nothing from the instruction cache or from the cache of decoded
  // instructions. Only running more code than they hold does.
  [[gnu::noinline]] static void run_through_other_code() {
    asm volatile(".rept 262144\nnop\n.endr");
  }

  // Replacement is not strictly by age, so one cache's worth would leave some lines in place. The
  // pages are written, since untouched ones would all share one page of zeros.
  std::vector<char> memory_ = std::vector<char>(4 * last_level_bytes(), 1);
};

}  // namespace bench
