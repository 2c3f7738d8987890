// Runs the benchmarks, then prints their ratios.
#include <algorithm>
#include <map>
#include <regex>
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

// The benchmark that `name` is to be read against. The first rule that matches gives it.
std::string baseline_of(const std::string& name) {
  static const std::pair<std::regex, const char*> rules[] = {
      {std::regex(R"(ropekit/(\w+)/\w+(/\d+))"), "floor/$1$2"},
      {std::regex(R"(ropekit-copy/(\w+)/\w+(/\d+))"), "memcpy/$1$2"},
      {std::regex(R"((step-\w+)-separate(.*))"), "$1$2"},
      {std::regex(R"((step-\w+)-vllm(.*))"), "$1-ready$2"},
      {std::regex(R"((step-\w+)(?:-ready|-plain)?(.*))"), "$1-plain$2"},
      {std::regex(R"(slots-\w+(.*))"), "slots-ordered$1"},
      {std::regex(R"(entry-\w+(.*))"), "entry-headers$1"},
      {std::regex(R"(\w+-copy(.*))"), "ropekit-copy$1"},
      {std::regex(R"((?:vllm|onnxruntime|plain)(.*))"), "ready$1"},
      {std::regex(R"(\w+(?:-[a-z]\w*)?(.*))"), "ropekit$1"}};
  for (const auto& [pattern, baseline] : rules) {
    std::smatch match;
    if (std::regex_match(name, match, pattern)) return match.format(baseline);
  }
  return name;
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
    if (baseline == name || !times.contains(baseline)) continue;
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
  bench::add_slots();
  bench::add_setup();
  if (!bench::add_entry_points() || !bench::add_steps() || !bench::add_peers()) return 1;

  Recorder recorder;
  benchmark::RunSpecifiedBenchmarks(&recorder);
  print_ratios(recorder.times(), recorder.is_console() ? stdout : stderr);
  benchmark::Shutdown();
  return 0;
}
