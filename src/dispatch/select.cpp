// Picks the kernels. Compiled for the baseline, since it runs before anything is known.
#include <atomic>
#include <cstring>

#include "kernels.hpp"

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
#ifdef ROPEKIT_X86_64
  const auto has = [](unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; };
  constexpr unsigned fma_osxsave_avx_f16c = 1U << 12 | 1U << 27 | 1U << 28 | 1U << 29;
  if (cpuid(0).a < 7 || !has(cpuid(1).c, fma_osxsave_avx_f16c)) return usable;
  // A CPU's flags are not enough: the operating system must also save the wider registers.
  const unsigned saved = saved_registers();
  constexpr unsigned xmm_and_ymm = 0x06;
  constexpr unsigned masks_and_zmm = 0xe0;
  const unsigned flags = cpuid(7).b;
  constexpr unsigned avx2 = 1U << 5;
  if (!has(saved, xmm_and_ymm) || !has(flags, avx2)) return usable;
  usable.tables[usable.count++] = &avx2_kernels;
  constexpr unsigned avx512_f_dq_cd_bw_vl = 1U << 16 | 1U << 17 | 1U << 28 | 1U << 30 | 1U << 31;
  if (!has(saved, masks_and_zmm) || !has(flags, avx512_f_dq_cd_bw_vl)) return usable;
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
