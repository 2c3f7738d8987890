// How the order of the slots and the size of the cache change the cost of a write.
#include "slots.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "tensors.hpp"

namespace bench {
namespace {

using ropekit::BFloat16;

// Two heads of K to a cache, with runs of `run` slots; one run keeps them in order.
void add_write(const std::string& who, std::int64_t tokens, std::int64_t run) {
  const Workload w = half_pairing<BFloat16>(tokens, {0, 2, 128});
  add(w.name(who), w.bytes(), [=] {
    return [plan = *ropekit::make_plan(plain_spec(w)), k = Tensors<BFloat16>(Buffer::input, w).k,
            cache = Tensors<BFloat16>(Buffer::output, w).k, slots = shuffled_slots(tokens, run)] {
      ropekit::apply(plan, ropekit::Positions::start(0), into(k, cache, slots)).value();
    };
  });
}

}  // namespace

std::vector<std::int32_t> shuffled_slots(std::int64_t tokens, std::int64_t run) {
  std::vector<std::int64_t> pages(static_cast<std::size_t>((tokens + run - 1) / run));
  std::iota(pages.begin(), pages.end(), 0);
  std::shuffle(pages.begin(), pages.end(), std::mt19937(1));
  std::vector<std::int32_t> slots;
  slots.reserve(static_cast<std::size_t>(tokens));
  for (std::int64_t t = 0; t < tokens; ++t) {
    slots.push_back(
        static_cast<std::int32_t>(pages[static_cast<std::size_t>(t / run)] * run + t % run));
  }
  return slots;
}

void add_slots() {
  for (const std::int64_t tokens : {8192, 524'288}) {
    add_write("slots-ordered", tokens, tokens);
    add_write("slots-paged", tokens, page_size);
    add_write("slots-random", tokens, 1);
  }
}

}  // namespace bench
