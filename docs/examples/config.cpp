// Loading a config, with options, warnings and a length-dependent scheme.
#include <cstdio>
#include <ropekit/config.hpp>

namespace {

constexpr const char* text = R"({
  "model_type": "llama", "hidden_size": 4096, "num_attention_heads": 32, "num_hidden_layers": 32,
  "max_position_embeddings": 4096, "rope_scaling": {"rope_type": "dynamic", "factor": 2}})";

int report(const ropekit::Error& error) {
  std::fprintf(stderr, "%s\n", error.message);
  return 1;
}

}  // namespace

int main() {
  const ropekit::LoadOptions options{
      .pairing = ropekit::Pairing::adjacent,  // these weights came through GGUF
      .on_warning = [](std::string_view warning) { std::puts(std::string(warning).c_str()); }};
  const auto model = ropekit::parse_config(text, "my-llama", options);
  if (!model) return report(model.error());
  const ropekit::Plan plan = model->plan(0).value();

  // Past model->max_length() tokens, this scheme has other plans.
  const auto longer = model->plan(0, 8192);
  if (!longer) return report(longer.error());

  return model->max_length() == 4096 && longer->inv_freq[1] < plan.inv_freq[1] ? 0 : 1;
}
