// The expected values are from llama.cpp's source, and from long double formulas.
#include "ropekit/gguf.hpp"

#include <cmath>
#include <fstream>
#include <set>
#include <sstream>

#include "metadata.hpp"
#include "ropekit/interop/ggml.hpp"
#include "support/scratch.hpp"
#include "support/stack.hpp"

namespace test {
namespace {

const std::string folder = ROPEKIT_SOURCE_DIR "/tests/read/gguf/files/";

std::string bytes_of(const std::string& name) {
  std::ostringstream bytes;
  bytes << std::ifstream(folder + name, std::ios::binary).rdbuf();
  return bytes.str();
}

Status parse_bytes(const std::string& bytes) {
  std::istringstream in(bytes);
  ROPEKIT_TRY(detail::gguf::FileParser(in, bytes.size()).parse());
  return {};
}

TEST_CASE("every form of the container gives the same model") {
  for (const char* name :
       {"llama.gguf", "aligned.gguf", "version-2.gguf", "split-00001-of-00002.gguf"}) {
    INFO(name);
    const auto model = load_gguf(folder + name, quiet);
    REQUIRE_OK(model);
    CHECK(turns_as(*model->plan(1), {8, 5e5, adjacent, Divisors{{1, 1, 2, 8}}}));
    CHECK((model->layer_count() == 2 && model->trained_length == 8192 && model->warnings.empty()));
    CHECK((model->model_type == "llama" && model->source_pairing == half));
  }
  const auto parts = detail::gguf::read_all_parts(folder + "split-00001-of-00002.gguf");
  CHECK(parts->metadata.tensor_names ==
        std::set<std::string>{"rope_freqs.weight", "token_embd.weight"});
  const Model gemma = *load_gguf(folder + "gemma3.gguf", quiet);
  CHECK(turns_as(*gemma.plan(0), {8, 5e5, half, Linear{8}}));
  CHECK(turns_as(*gemma.plan(1), {8, 1e4, half}));
}

TEST_CASE("LongRoPE follows the allocated context, in steps of 256") {
  const Model phi = *load_gguf(folder + "phi3.gguf", quiet);
  CHECK(phi.max_length() == 3840);
  CHECK(turns_as(*phi.plan(0, 3840), {8, 5e5, half, Divisors{{1, 1, 1, 1}, 1.25}}));
  CHECK(turns_as(*phi.plan(0, 3841), {8, 5e5, half, Divisors{{1, 1, 2, 8}, 1.25}}));

  GgufMetadata both = keys("phi3", {{"rope.dimension_count", 4}, {"rope.scaling.factor", 2}});
  both.tensors["rope_factors_long.weight"] = {3, 5};
  CHECK(turns_as(*model_of(both).plan(0, 5000), {64, 1e4, half, Divisors{{6, 10}}, {}, 4}));
}

TEST_CASE("a broken file gets a clear error") {
  const std::string good = bytes_of("llama.gguf");
  REQUIRE_OK(parse_bytes(good));
  for (std::size_t size = 0; size + 16 < good.size(); ++size) {  // the last 16 bytes are padding
    INFO(size);
    CHECK_REFUSED(io, "truncated", parse_bytes(good.substr(0, size)));
  }
  const auto with = [&](std::size_t offset, const std::string& bytes) {
    return parse_bytes(std::string(good).replace(offset, bytes.size(), bytes));
  };
  const std::string huge(8, '\x7f');
  CHECK_REFUSED(io, "does not begin with GGUF", with(0, "GGML"));
  CHECK_REFUSED(io, "Git LFS", with(0, "version https"));
  CHECK_REFUSED(io, "version 1", with(4, "\1"));
  CHECK_REFUSED(io, "tensors; the limit is", with(8, huge));
  CHECK_REFUSED(io, "keys; the limit is", with(16, huge));
  CHECK_REFUSED(io, "key 0 has 9187201950435737471 bytes", with(24, huge));
  CHECK_REFUSED(io, "type 77", with(good.find("general.architecture") + 20, "M"));
  CHECK_REFUSED(io, "strings; the limit is", with(good.find("ggml.tokens") + 19, huge));
  CHECK_REFUSED(io, "array of arrays", with(good.find("ggml.tokens") + 15, "\t"));
  CHECK_REFUSED(io, "given twice", with(good.find("ggml.scores"), "ggml.tokens"));
  CHECK_REFUSED(io, "must be float32", with(good.find("rope_freqs.weight") + 29, "\1"));
  CHECK_REFUSED(io, "big-endian", load_gguf(folder + "big-endian.gguf"));
  CHECK_REFUSED(invalid_config, "stored as float32, not uint32",
                load_gguf(folder + "integer-factor.gguf"));
  CHECK_REFUSED(io, "give the first", load_gguf(folder + "split-00002-of-00002.gguf"));

  const Scratch scratch;
  const auto first = scratch.path / u8"mod\u00e8le-\u6a21-00001-of-00002.gguf";
  std::ofstream(first, std::ios::binary) << bytes_of("split-00001-of-00002.gguf");
  CHECK_REFUSED(io, "00002-of-00002.gguf: cannot read it", load_gguf(first));
  std::ofstream(scratch.path / u8"mod\u00e8le-\u6a21-00002-of-00002.gguf", std::ios::binary)
      << bytes_of("split-00002-of-00002.gguf");
  REQUIRE_OK(load_gguf(first));
}

TEST_CASE("keys and their defaults") {
  const auto first = [](const GgufMetadata& metadata) { return *model_of(metadata).plan(0); };
  CHECK(turns_as(first(keys("qwen2")), {64, 1e4, half}));
  CHECK(turns_as(first(keys("command-r", {{"attention.key_length", 32}})), {32, 1e4, adjacent}));
  CHECK(turns_as(first(keys("phi2", {{"rope.dimension_count", 32}})), {64, 1e4, half, {}, {}, 32}));
  CHECK(turns_as(first(keys("qwen2", {{"rope.scale_linear", 2}})), {64, 1e4, half, Linear{2}}));
  CHECK(turns_as(first(keys("qwen2", {{"rope.scaling.factor", 0}})), {64, 1e4, half}));
  CHECK(turns_as(first(keys("qwen2", {{"rope.scaling.factor", 4}}, "none")), {64, 1e4, half}));
  CHECK(turns_as(first(keys("hunyuan-dense", {{"rope.scaling.alpha", 50}})),
                 {64, 1e4, half, NtkAlpha{50}}));

  const Numbers yarn{{"rope.scaling.factor", 4},
                     {"rope.scaling.yarn_beta_fast", 8},
                     {"rope.scaling.attn_factor", 0.5}};
  CHECK(turns_as(
      first(keys("qwen2", yarn, "yarn")),
      {.head_dim = 64, .theta = 1e4, .pairing = half, .scaling = Yarn{4, 4096}, .gain = 0.5}));
  CHECK(turns_as(
      first(keys("qwen2", {{"rope.scaling.factor", 4}, {"context_length", 32768}}, "yarn")),
      {64, 1e4, half, Yarn{4, 32768}}));
  CHECK(turns_as(first(keys("mistral3", yarn, "yarn")), {.head_dim = 64,
                                                         .theta = 1e4,
                                                         .pairing = adjacent,
                                                         .scaling = Yarn{4, 4096, 8},
                                                         .gain = 0.5}));
  CHECK(turns_as(
      first(keys("grok", {{"rope.scaling.factor", 4}, {"rope.scaling.yarn_ext_factor", 1}})),
      {64, 1e4, half, Yarn{4, 4096, 8}}));

  const Plan latent = first(keys("deepseek2",
                                 {{"attention.key_length", 576},
                                  {"attention.key_length_mla", 192},
                                  {"rope.dimension_count", 64},
                                  {"rope.scaling.factor", 40},
                                  {"rope.scaling.yarn_log_multiplier", 0.1}},
                                 "yarn"));
  CHECK(turns_as(latent, {192, 1e4, adjacent, Yarn{40, 4096, 32, 1, true, 1}, {}, 64, 128}));
  CHECK(std::abs(latent.softmax_multiplier - std::pow(1 + 0.1 * std::log(40), 2)) < 1e-6);
}

TEST_CASE("which layers slide, and which rotate") {
  const Numbers window{{"attention.sliding_window", 512}, {"rope.freq_base", 1e6}};
  const auto with = [&](const char* key, double value) {
    Numbers numbers = window;
    numbers[key] = value;
    return numbers;
  };
  CHECK(pattern_of(keys("gemma3", window)) == "00000100");
  CHECK(pattern_of(keys("gemma3", with("attention.sliding_window", 0))) == "00000000");
  CHECK(pattern_of(keys("gemma3", with("attention.sliding_window_pattern", 3))) == "00100100");
  CHECK(pattern_of(keys("gemma2", with("rope.freq_base_swa", 5))) == "01010101");
  CHECK(pattern_of(keys("modern-bert", window)) == "01101101");
  CHECK(pattern_of(keys("olmo2", with("rope.scaling.factor", 8), "yarn")) == "00010001");
  CHECK(pattern_of(keys("cohere2", window)) == "000-000-");
  CHECK(pattern_of(keys("cohere2moe", with("leading_dense_block_count", 1))) == "0000-000");
  CHECK(pattern_of(keys("exaone4", window)) == "00000000");
  CHECK(pattern_of(keys("exaone4", with("block_count", 64))).starts_with("000-000-"));
  CHECK(pattern_of(keys("smollm3", {{"nextn_predict_layers", 1}})) == "000-000");
  CHECK(pattern_of(keys("llama4", {{"attention.sliding_window", 0}})) == "0000000-");
  CHECK(pattern_of(keys("smallthinker", window)) == "-000-000");
  CHECK(pattern_of(keys("qwen3next", {{"full_attention_interval", 2}})) == "-0-0-0-0");
  CHECK(pattern_of(keys("granite", {{"rope.scaling.finetuned", 0}})) == "--------");
  CHECK(pattern_of(keys("baichuan")) == "--------");
  CHECK(pattern_of(keys("bert")) == "--------");
  GgufMetadata hybrid = keys("lfm2");
  hybrid.arrays["lfm2.attention.head_count_kv"] = {0, 0, 2, 0, 2, 0, 0, 2};
  CHECK(pattern_of(hybrid) == "--0-0--0");
}

TEST_CASE("sections give each pair its plane") {
  const auto planes = [](const std::string& name, const std::vector<double>& sections) {
    GgufMetadata metadata = keys(name, {{"rope.dimension_count", 16}});
    metadata.arrays[name + ".rope.dimension_sections"] = sections;
    const Plan plan = *model_of(metadata).plan(0);
    std::string digits = plan.pairing == half ? "half " : "adjacent ";
    for (int i = 0; i < 8; ++i) digits += std::to_string(plan.axis[i]);
    return digits + " of " + std::to_string(plan.axis_count);
  };
  CHECK(planes("qwen2vl", {2, 3, 3, 0}) == "half 00111222 of 3");
  CHECK(planes("qwen2vl", {1, 1, 2, 1}) == "half 01223012 of 4");
  CHECK(planes("qwen3vl", {4, 2, 2, 0}) == "half 01201203 of 4");
  CHECK(planes("glm4", {2, 3, 3, 0}) == "half 00111222 of 3");
  CHECK(planes("glm4", {0, 0, 0, 0}) == "adjacent 00000000 of 1");
}

GgufMetadata yarn_with(const char* key, double value) {
  return keys("gpt-oss", {{"rope.scaling.factor", 32}, {key, value}}, "yarn");
}

TEST_CASE("what llama.cpp ignores is obeyed by default, and warned of under the lenient policy") {
  GgufMetadata divided = keys("qwen2", {{"attention.key_length", 4}});
  divided.tensors["rope_freqs.weight"] = {2, 3};
  const Spec usual{64, 1e4, half, Yarn{32, 4096}};
  const struct {
    GgufMetadata file;
    Spec stated, as_run;
  } cases[] = {
      {yarn_with("rope.scaling.yarn_truncate", 0),
       {64, 1e4, half, Yarn{32, 4096, 32, 1, false}},
       usual},
      {yarn_with("rope.scaling.yarn_beta_fast", 8), {64, 1e4, half, Yarn{32, 4096, 8}}, usual},
      {yarn_with("rope.scaling.yarn_attn_factor", 1.125),
       {64, 1e4, half, Yarn{32, 4096, 32, 1, true, 1.125}},
       usual},
      {divided, {4, 1e4, half, Divisors{{2, 3}}}, {4, 1e4, half}},
      {keys("cohere2", {{"rope.freq_base_swa", 50}}), {64, 50, adjacent}, {64, 1e4, adjacent}}};
  for (const auto& [file, stated, as_run] : cases) {
    const Model obeyed = model_of(file, quiet);
    CHECK((turns_as(*obeyed.plan(0), stated) && obeyed.warnings.empty()));
    const Model lenient = model_of(file);
    CHECK((turns_as(*lenient.plan(0), as_run) && lenient.warnings.size() == 1));
  }
  CHECK(model_of(yarn_with("rope.scaling.yarn_beta_fast", 32)).warnings.empty());

  GgufMetadata flagged = keys("smollm3");
  flagged.arrays["smollm3.attention.rope_pattern"] = {1, 1, 0, 1, 1, 0, 1, 1};
  CHECK((pattern_of(flagged, quiet) == "00-00-00" && pattern_of(flagged) == "000-000-"));
  const GgufMetadata sliding =
      keys("exaone4", {{"attention.sliding_window", 64}, {"attention.sliding_window_pattern", 4}});
  CHECK((pattern_of(sliding, quiet) == "000-000-" && pattern_of(sliding) == "00000000"));
  CHECK(pattern_of(keys("granite", {{"rope.scaling.finetuned", 0}, {"rope.freq_base", 1e7}}),
                   quiet) == "--------");
}

TEST_CASE("an unread key passes only if it restates what the plans do") {
  const struct {
    const char* key;
    double restating, contradicting;
  } cases[] = {{"rope.freq_base_swa", 1e4, 50},
               {"rope.dimension_count_swa", 64, 32},
               {"rope.scale_linear", 32, 2},
               {"rope.scaling.yarn_log_multiplier", 0, 1},
               {"draft.rope.yarn_beta_fast", 32, 8},
               {"draft.rope.yarn_beta_slow", 1, 2},
               {"draft.rope.yarn_truncate", 1, 0},
               {"draft.rope.yarn_ext_factor", -1, 0},
               {"draft.rope.yarn_attn_factor", 1 + 0.1 * std::log(32), 1}};
  for (const auto& [key, restating, contradicting] : cases) {
    INFO(key);
    const auto parse = [name = key](double value) {
      return parse_gguf(keys("qwen2", {{"rope.scaling.factor", 32}, {name, value}}, "yarn"),
                        "test");
    };
    REQUIRE_OK(parse(restating));
    CHECK_REFUSED(invalid_config, key, parse(contradicting));
  }
}

TEST_CASE("what cannot be obeyed is refused by name") {
  GgufMetadata ordered = keys("qwen2");
  ordered.strings["qwen2.rope.section_order"] = "zyxt";
  GgufMetadata flagged = keys("cohere2");
  flagged.arrays["cohere2.attention.rope_pattern"].assign(8, 1);
  const std::pair<GgufMetadata, const char*> cases[] = {
      {yarn_with("rope.next_year", 1), "rope.next_year is 1"},
      {yarn_with("rope.scaling.yarn_ext_factor", 32), "yarn_ext_factor is 32"},
      {yarn_with("rope.scaling.yarn_attn_factor", 0.7426), "cancels it"},
      {keys("llama", {}, "longrope"), "lacks the rope_factors"},
      {keys("llama", {{"rope.scaling.factor", 4}}, "none"), "factor is 4"},
      {keys("llama", {{"attention.key_lenght", 32}}), "did you mean"},
      {keys("gemma3", {{"attention.layer_norm_rms_epsilon", 1e-6}}), "freq_base is missing"},
      {flagged, "rope_pattern"},
      {ordered, "section_order"}};
  for (const auto& [file, words] : cases) {
    CHECK_REFUSED(invalid_config, words, parse_gguf(file, "test"));
    CHECK(model_of(file).warnings.size() == 1);
  }
  for (const char* key : {"qwen2.rope.section_order", "section_order"}) {
    CHECK(model_of(ordered, {.ignore = {key}}).warnings.empty());
  }

  const auto parse = [](const GgufMetadata& metadata) { return parse_gguf(metadata, "test"); };
  CHECK_REFUSED(unsupported, "--like", parse(keys("next")));
  CHECK_REFUSED(unsupported, "--like", parse_gguf(keys("next"), "test", {.pairing = half}));
  CHECK(pattern_of(keys("next"), {.like = "smollm3"}) == "000-000-");
  CHECK_REFUSED(invalid_argument, "--like is", parse_gguf(keys("next"), "test", {.like = "x"}));
  LoadOptions guessing = as_llama_cpp;
  guessing.pairing = half;
  CHECK(model_of(keys("next"), guessing).warnings.size() == 1);
  CHECK_REFUSED(unsupported, "compressed layers", parse(keys("deepseek41")));
  CHECK_REFUSED(invalid_config, "general.architecture", parse({}));
  CHECK_REFUSED(invalid_config, "one of: none linear", parse(keys("llama", {}, "dynamic")));
  CHECK_REFUSED(invalid_config, "dimension_count is 32",
                parse(keys("llama", {{"rope.dimension_count", 32}})));
  CHECK_REFUSED(invalid_config, "freq_base is NaN",
                parse(keys("llama", {{"rope.freq_base", NAN}})));
  CHECK_REFUSED(invalid_config, "block_count is 4097",
                parse(keys("llama", {{"block_count", 4097}})));
  CHECK_REFUSED(invalid_config, "dimension_sections is missing", parse(keys("qwen2vl")));
  GgufMetadata short_tensor = keys("llama");
  short_tensor.tensors["rope_freqs.weight"] = {1, 2};
  CHECK_REFUSED(invalid_config, "rope_freqs.weight has 2 values", parse(short_tensor));
}

TEST_CASE("overrides replace a file's scaling and its tensors") {
  const Model model =
      *load_gguf(folder + "llama.gguf", {.scaling = Linear{2}, .theta = 77, .pairing = half});
  CHECK(turns_as(*model.plan(0), {8, 77, half, Linear{2}}));
  CHECK_FALSE(model.source_pairing);
  const Model gemma = *load_gguf(folder + "gemma3.gguf", {.scaling = Linear{2}});
  CHECK(turns_as(*gemma.plan(1), {8, 1e4, half}));
}

#ifdef ROPEKIT_TEST_CAN_MEASURE_STACK
TEST_CASE("a load fits in 128 KiB of stack, which is what musl gives a thread") {
  for (const char* name : {"split-00001-of-00002.gguf", "phi3.gguf", "gemma3.gguf"}) {
    INFO(name);
    bool loaded = false;
    CHECK(stack_used_by([&] { loaded = bool{load_gguf(folder + name, quiet)}; }) < (128U << 10));
    CHECK(loaded);
  }
}
#endif

TEST_CASE("every architecture is in the table once, and its row loads") {
  std::set<std::string_view> seen;
  for (const detail::gguf::Architecture& row : detail::gguf::architectures) {
    for (const std::string_view word : detail::words_of(row.names)) {
      const std::string name(word);
      GgufMetadata metadata = keys(name, {{"leading_dense_block_count", 1},
                                          {"full_attention_interval", 2},
                                          {"attention.compress_ratios", 4},
                                          {"attention.compress_rope_freq_base", 2e5},
                                          {"rope.scaling.original_context_length", 1024}});
      metadata.arrays[name + ".attention.cross_attention_layers"] = {3};
      metadata.arrays[name + ".rope.dimension_sections"] = {8, 12, 12, 0};
      metadata.arrays[name + ".attention.sliding_window_pattern"] = {1, 0, 1, 0, 1, 0, 1, 0};
      metadata.tensors["rope_freqs.weight"].assign(32, 1);
      const auto model = parse_gguf(metadata, "test", as_llama_cpp);
      INFO(name << ": " << model.error().message);
      CHECK(seen.insert(word).second);
      CHECK(static_cast<bool>(model) == row.refusal.empty());
    }
  }
}

// tests/interop/ggml_test.cpp holds many more against ggml itself, where that is installed.
TEST_CASE("ggml's parameters as a plan") {
  CHECK(turns_as(
      *ggml_plan(
          {.head_dim = 80, .n_dims = 32, .freq_scale = 0.25, .n_offs = 48, .backward = true}),
      {80, 1e4, adjacent, Linear{4}, {}, 32, 48, Numerics::exact, true}));
  CHECK(turns_as(*ggml_plan({.head_dim = 64,
                             .n_dims = 64,
                             .mode = 2,
                             .n_ctx_orig = 4096,
                             .freq_scale = 0.25,
                             .ext_factor = 1,
                             .truncate = false}),
                 {64, 1e4, half, Yarn{4, 4096, 32, 1, false}}));
  const Plan vision =
      *ggml_plan({.head_dim = 80, .n_dims = 40, .mode = 24, .sections = {20, 20, 20, 20}});
  CHECK(turns_as(vision, {80, 1e4, half, {}, Axial{}}));
  CHECK((vision.axis[19] == 0 && vision.axis[20] == 1 && vision.axis_count == 4));

  // Half of the ramp: the first pair is half way between scaled and kept.
  const Plan partly = *ggml_plan(
      {.head_dim = 8, .n_dims = 8, .n_ctx_orig = 4096, .freq_scale = 0.5, .ext_factor = 0.5});
  CHECK(partly.inv_freq[0] == 0.75);

  const float one[] = {1};
  CHECK_REFUSED(invalid_spec, "mode is 1", ggml_plan({8, 8, 1}));
  CHECK_REFUSED(invalid_spec, "n_dims is 3", ggml_plan({8, 3}));
  CHECK_REFUSED(invalid_spec, "VISION",
                ggml_plan({.head_dim = 8, .n_dims = 8, .mode = 24, .sections = {2, 2}}));
  CHECK_REFUSED(invalid_spec, "sections are [0, 0, 0, 0]", ggml_plan({8, 8, 8}));
  CHECK_REFUSED(invalid_spec, "freq_factors has 1",
                ggml_plan({.head_dim = 8, .n_dims = 8, .freq_factors = one}));
}

TEST_CASE("an architecture's function that would leave layers unrotated by mistake fails") {
  using namespace detail::gguf;
  const auto read = [](void (*function)(Draft&)) {
    File file{keys("new")};
    detail::Report report;
    Keys file_keys(file.metadata, file.types, "new", Policy::strict, report);
    Model model;
    const Architecture architecture{.read = function};
    Draft draft(file_keys, architecture);
    return read_model(draft, "new", quiet, model);
  };
  CHECK(read([](Draft& draft) {
    draft.slide("LLG");
    separate_local_rope(draft);
  }));
  CHECK_REFUSED(unsupported, "G, L or -", read([](Draft& draft) { draft.slide("SSF"); }));
  const auto slides_too_late = [](Draft& draft) {
    separate_local_rope(draft);
    draft.slide("LLG");
  };
  CHECK_REFUSED(unsupported, "settle the layers", read(slides_too_late));
}

}  // namespace
}  // namespace test
