// Runs the benchmarks, then prints their ratios.
#include <algorithm>
#include <map>
#include <vector>

#include "ropekit/cpu/simd/convert.hpp"
#include "workload.hpp"

namespace {

using Times = std::map<std::string, std::vector<double>>;

// Passes everything on to the reporter that the flags ask for, and keeps the times.
class Recorder : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& context) override { return display_->ReportContext(context); }
  void Finalize() override { display_->Finalize(); }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type == Run::RT_Iteration || run.aggregate_name == "median") {
        times_[run.run_name.function_name].push_back(run.GetAdjustedRealTime());
      }
    }
    display_->ReportRuns(runs);
  }

  const Times& times() const { return times_; }
  bool is_console() const { return dynamic_cast<benchmark::ConsoleReporter*>(display_) != nullptr; }

 private:
  BenchmarkReporter* display_ = benchmark::CreateDefaultDisplayReporter();
  Times times_;
};

// The benchmark that WHO/DTYPE/PAIRING/TOKENS is to be read against.
std::string baseline_of(const std::string& name) {
  const std::size_t slash = name.find('/');
  const std::string who = name.substr(0, slash);
  const std::string rest = name.substr(slash);
  const std::string unpaired = rest.substr(0, rest.find('/', 1)) + rest.substr(rest.rfind('/'));
  if (who == "ropekit") return "floor" + unpaired;
  if (who == "ropekit-copy") return "memcpy" + unpaired;
  if (who.find('+') != std::string::npos) return "plain" + who.substr(who.find('-')) + unpaired;
  if (who == "separate") return "fused" + rest;
  if (who.ends_with("-separate")) return who.substr(0, who.rfind('-')) + rest;
  if (who.starts_with("step-")) return who + "-prefetched" + unpaired;
  if (who.starts_with("slots-")) return "slots-ordered" + rest;
  if (who.ends_with("-copy")) return "ropekit-copy" + rest;
  return "ropekit" + rest;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void print_ratios(const Times& times, std::FILE* out) {
  if (times.empty()) return;
  std::fprintf(out, "\n%-42s %12s %8s  %s\n", "Median", "us", "ratio", "to");
  for (const auto& [name, values] : times) {
    const std::string baseline = baseline_of(name);
    if (!times.contains(baseline)) continue;
    std::fprintf(out, "%-42s %12.3f %8.2f  %s\n", name.c_str(), median(values),
                 median(values) / median(times.at(baseline)), baseline.c_str());
  }
}

}  // namespace

int main(int argc, char** argv) {
  // Defaults that later flags override. Interleaving spreads a noisy spell over all contestants.
  std::string defaults[] = {"--benchmark_enable_random_interleaving=true",
                            std::string("--benchmark_min_time=0.1") + ROPEKIT_SECONDS_SUFFIX};
  std::vector<char*> arguments(argv, argv + argc);
  for (std::string& flag : defaults) arguments.insert(arguments.begin() + 1, flag.data());
  argc = static_cast<int>(arguments.size());
  benchmark::Initialize(&argc, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(argc, arguments.data())) return 2;

  benchmark::AddCustomContext("instruction_set", ropekit::instruction_set());
  benchmark::AddCustomContext("compiler", __VERSION__);
  bench::add_floors();
  bench::add_rotations();
  bench::add_shapes();
  bench::add_variants();
  bench::add_fused();
  bench::add_steps();
  bench::add_setup();
  if (!bench::add_peers()) return 1;

  Recorder recorder;
  benchmark::RunSpecifiedBenchmarks(&recorder);
  print_ratios(recorder.times(), recorder.is_console() ? stdout : stderr);
  benchmark::Shutdown();
  return 0;
}
