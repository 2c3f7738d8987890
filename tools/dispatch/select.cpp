// Picks the kernels. Compiled for the baseline, since it runs before anything is known.
#include <atomic>
#include <cstring>

#include "kernels.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __AVX__
#error "this file must be built without AVX; see cmake/dispatch.cmake"
#endif

namespace ropekit::detail {
namespace {

// The tables that this machine can run, narrowest first.
struct Usable {
  const Kernels* tables[3] = {&baseline_kernels};
  int count = 1;
};

Usable usable_kernels() {
  Usable usable;
#ifdef __x86_64__
  const auto has = [](unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; };
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  if (__get_cpuid(1, &a, &b, &c, &d) == 0) return usable;
  if (!has(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return usable;
  // A CPU's flags are not enough: the operating system must also save the wider registers.
  unsigned saved = 0;
  asm volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  constexpr unsigned xmm_and_ymm = 0x06;
  constexpr unsigned masks_and_zmm = 0xe0;
  if (__get_cpuid_count(7, 0, &a, &b, &c, &d) == 0) return usable;
  if (!has(saved, xmm_and_ymm) || !has(b, bit_AVX2)) return usable;
  usable.tables[usable.count++] = &avx2_kernels;
  constexpr unsigned avx512 = bit_AVX512F | bit_AVX512CD | bit_AVX512DQ | bit_AVX512BW;
  if (!has(saved, masks_and_zmm) || !has(b, avx512) || !has(b, 1U << 31 /* VL */)) return usable;
  usable.tables[usable.count++] = &avx512_kernels;
#endif
  return usable;
}

std::atomic<const Kernels*> active = nullptr;

}  // namespace

const Kernels& active_kernels() noexcept {
  const Kernels* kernels = active.load(std::memory_order_relaxed);
  if (kernels != nullptr) return *kernels;
  const Usable usable = usable_kernels();
  const Kernels* widest = usable.tables[usable.count - 1];
  return active.compare_exchange_strong(kernels, widest) ? *widest : *kernels;
}

}  // namespace ropekit::detail

namespace ropekit::dispatch {

const char* instruction_set() noexcept { return detail::active_kernels().name; }

Status use_instruction_set(const char* name) noexcept {
  const detail::Usable usable = detail::usable_kernels();
  for (int i = usable.count - 1; i >= 0; --i) {
    if (name == nullptr || std::strcmp(name, usable.tables[i]->name) == 0) {
      detail::active = usable.tables[i];
      return {};
    }
  }
  return detail::argument_error("there are no {} kernels for this machine; it runs from {} to {}",
                                name, usable.tables[0]->name,
                                usable.tables[usable.count - 1]->name);
}

}  // namespace ropekit::dispatch
