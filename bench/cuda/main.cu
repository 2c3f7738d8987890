// Times ropekit, warm and cold, beside a device copy and the peers that were found. A contestant
// that differs from ropekit is not timed, and makes the exit status 1.
#include <cstdio>

#include "agreement.cuh"
#include "baselines.cuh"
#include "timing.cuh"

namespace bench {
namespace {

struct Case {
  Shape shape;
  Job job;
  int tokens;
};

void append(std::vector<Contestant>& all, const std::vector<Contestant>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

// The first is ropekit with dependent launch, with which all are compared.
std::vector<Contestant> contestants_of(const Case& c) {
  std::vector<Contestant> all = ropekit_contestants(c.shape, c.job);
#ifdef ROPEKIT_WITH_FLASHINFER
  append(all, flashinfer_contestants(c.shape, c.job));
#endif
#ifdef ROPEKIT_WITH_SGLANG
  append(all, sglang_contestants(c.shape, c.job));
#endif
  return all;
}

void print_header() {
  std::puts("Times are in microseconds, +- for 95% confidence, with ? where that stayed wide.");
  std::puts("A ratio is the time over that of ropekit-dependent.");
  std::printf("%-9s %-6s %6s %-20s %8s %6s  %6s %8s %6s  %6s\n", "shape", "job", "tokens", "who",
              "warm", "+-", "ratio", "cold", "+-", "ratio");
}

void print_label(std::FILE* file, const Case& c, const char* who) {
  std::fprintf(file, "%-9s %-6s %6d %-20s", c.shape.name, c.job == Job::rotate ? "rotate" : "step",
               c.tokens, who);
}

void print_time(const Estimate& time, const Estimate& ours) {
  std::printf(" %8.2f %6.2f%c %6.2f", time.median, time.uncertainty, time.is_precise() ? ' ' : '?',
              time.median / ours.median);
}

// Checks and times one case, and says whether all was well. `reference` holds ropekit's results.
bool run_case(const Case& c, const Memory& memory, const Memory& reference, const Timer& timer) {
  const std::vector<Contestant> all = contestants_of(c);
  const Workload want = reference.workload_to_check(c.tokens);
  must(all.front().queue(want, nullptr));
  std::vector<Contestant> timed;
  for (const Contestant& who : all) {
    if (const char* output = first_difference(who, c.job, memory, want)) {
      print_label(stderr, c, who.name.c_str());
      std::fprintf(stderr, " error: it differs from ropekit in %s\n", output);
      if (&who == &all.front()) return false;
    } else {
      timed.push_back(who);
    }
  }
  const bool all_agree = timed.size() == all.size();
  if (c.job == Job::rotate) append(timed, baselines());

  const Workload w = memory.workload(c.tokens);
  const std::vector<Estimate> warm = timer.warm(timed, memory, c.tokens);
  const bool stayed_finite = inputs_are_finite(w);
  const std::vector<Estimate> cold = timer.cold(timed, memory, c.tokens);
  if (!stayed_finite || !inputs_are_finite(w) || read_word(w.refusals) != 0) {
    print_label(stderr, c, "");
    std::fputs(" error: the replays left a NaN, an infinity or a refusal\n", stderr);
    return false;
  }
  for (std::size_t i = 0; i < timed.size(); ++i) {
    print_label(stdout, c, timed[i].name.c_str());
    print_time(warm[i], warm.front());
    print_time(cold[i], cold.front());
    std::putchar('\n');
  }
  std::fflush(stdout);
  return all_agree;
}

bool run_all() {
  const Timer timer;
  bool ok = true;
  print_header();
  for (const Shape& shape : {heads_of_128, heads_of_64, latent_attention}) {
    const Memory memory(shape);
    const Memory reference(shape);
    for (const Job job : {Job::rotate, Job::step}) {
      for (const int tokens : {1, 8, 32, 512, 8192, most_tokens}) {
        ok = run_case({shape, job, tokens}, memory, reference, timer) && ok;
      }
    }
  }
  return ok;
}

}  // namespace
}  // namespace bench

int main() {
  cudaDeviceProp card{};
  if (cudaGetDeviceProperties(&card, 0) != cudaSuccess) {
    std::puts("compiled, not run: there is no GPU");
    return 77;
  }
  std::printf("%s, %d multiprocessors\n", card.name, card.multiProcessorCount);
  return bench::run_all() ? 0 : 1;
}
