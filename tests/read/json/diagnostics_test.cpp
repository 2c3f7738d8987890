// Bad, odd and oddly saved configs.
#include <atomic>
#include <clocale>
#include <fstream>
#include <thread>

#include "configs.hpp"
#include "support/scratch.hpp"
#include "support/stack.hpp"

using namespace configs;
using namespace ropekit;

namespace {

std::string error_of(const std::string& config, const LoadOptions& options = {}) {
  return parse(config, options).error().message;
}

std::string block(const std::string& keys) { return R"("rope_scaling": {)" + keys + "}"; }

// Puts text, which need not be JSON, at the start of a config.
std::string with_raw(const std::string& raw, const std::string& keys = "") {
  return "{" + raw + text("llama", keys).substr(1);
}

std::string utf16(const std::string& ascii, bool big_endian) {
  std::string bytes;
  for (const char c : ascii) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

struct Counted {
  std::atomic<int> count = 0;
  LoadOptions options{.policy = Policy::lenient,
                      .on_warning = [this](std::string_view) { ++count; }};
};

}  // namespace

TEST_CASE("errors give the key's path, the value and what is allowed") {
  const std::string cases[][3] = {
      {"llama", R"("rope_theta": 0)", "rope_theta is 0; it must be a number from"},
      {"llama", R"("rope_theta": "big")", R"(rope_theta is "big")"},
      {"llama", R"("rope_theta": true)", "rope_theta is true"},
      {"llama", R"("head_dim": 127)", "head_dim of 127"},
      {"llama", R"("head_dim": 64.5)", "head_dim is 64.5; it must be a whole number"},
      {"llama", R"("num_attention_heads": 0)", "num_attention_heads is 0"},
      {"olmo", R"("num_hidden_layers": null)", "num_hidden_layers is null"},
      {"llama", R"("rope_scaling": "linear")", R"(rope_scaling is "linear")"},
      {"llama", R"("rope_parameters": [1])", "rope_parameters is a list"},
      {"llama", block(R"("type": "yran")"), R"(did you mean "yarn"?)"},
      {"llama", block(R"("type": 3)"), "rope_scaling.type is 3"},
      {"llama", block(R"("type": "mrope")"), R"(rope_scaling.type is "mrope")"},
      {"llama", block(R"("type": "yarn")"), "rope_scaling.factor is missing"},
      {"llama", block(R"("type": "linear", "facter": 2)"), R"("factor" for "facter")"},
      {"llama", block(R"("type": "linear", "factor": "1,5")"), R"(factor is "1,5")"},
      {"llama", block(R"("type": "llama3", "factor": 8)"), "low_freq_factor is missing"},
      {"llama", block(R"("type": "yarn", "factor": 2, "attention_factor": 0)"),
       "attention_factor is 0"},
      {"llama", block(R"("type": "yarn", "factor": 2, "truncate": "no")"), "true or false"},
      {"llama", block(R"("type": "longrope", "short_factor": [1])"), "a list of 64 values"},
      {"llama", block(R"("type": "linear", "factor": 2, "partial_rotary_factor": 0.5)"),
       "whole head"},
      {"phi", R"("partial_rotary_factor": 0)", "rotary_dim of 0"},
      {"phi3", block(R"("type": "linear", "factor": 2)"), "default longrope"},
      {"llava", R"("text_config": {"rope_scaling": {"type": "linear"}})",
       "text_config.rope_scaling.factor"},
      {"llava", R"("text_config": 1)", "text_config is 1"},
      {"qwen2_vl", block(R"("mrope_section": [16, 24, 20])"), "add up to the 64 pairs"},
      {"hunyuan_vl", block(R"("xdrope_section": [16, 16, 16, 16])"), "no rotation"},
      {"gemma3_text", R"("rope_parameters": {"rope_theta": 1e6})", "an entry for each layer type"},
      {"gemma3_text", R"("layer_types": ["full_attention"])", "layer_types is a list of 1"},
      {"gemma3_text", R"("num_hidden_layers": 1, "layer_types": ["new"])", "layer_types[0]"},
      {"gemma4_text", R"("rope_parameters": {"full_attention": {"rope_theta": 1e6}})",
       "sliding_attention is missing"},
      {"smollm3", R"("no_rope_layers": [1, 0])", "no_rope_layers is a list of 2"},
      {"bert", R"("properties": 1, "use_rope": false)", "no rope_theta or other sign"},
      {"unheard_of", R"("qk_rope_head_dim": 64)", "latent attention"},
      {"falcon_perception", "", "not supported"}};
  for (const auto& [type, keys, expected] : cases) {
    const std::string error = error_of(text(type, keys));
    INFO(keys << ": " << error);
    CHECK(contains(error, expected));
  }
  CHECK(parse(text("llama", block(R"("type": "new")"))).error().code == ErrorCode::unsupported);
  CHECK(parse(text("llama", R"("rope_theta": 0)")).error().code == ErrorCode::invalid_config);
  CHECK(load_config("no such folder/config.json").error().code == ErrorCode::io);
  CHECK(contains(error_of("[1]"), "must be an object"));
  CHECK(contains(error_of("version https://git-lfs"), "git lfs pull"));
  CHECK(contains(error_of(with_raw(R"("rope_theta": Infinity,)")), R"(rope_theta is "Infinity")"));
}

TEST_CASE("syntax errors give the line and column") {
  CHECK(contains(error_of("{\n \"a\": 1,\r\n \"b\": x}"), "line 3, column 7"));
  CHECK(contains(error_of("{\"a\": 1,\n}"), "line 2, column 1"));
  CHECK(contains(error_of(text("llama") + std::string(1, '\0') + "}"), "NUL"));
  for (const char* cut : {"", "{", "{\"a\\", "/*", "/*/", "\xff\xfe", "```json\n{}"}) {
    CHECK(contains(error_of(cut), "line 1"));
  }
  CHECK(contains(error_of("{\"a\": 1e999}"), "number overflow"));
}

TEST_CASE("a file in another encoding is told to be saved as UTF-8") {
  const std::string clean = text("llama");
  for (const std::string& file :
       {"\xff\xfe" + utf16(clean, false), "\xfe\xff" + utf16(clean, true), utf16(clean, false),
        utf16(clean, true), with_raw("\"author\": \"Ren\xe9\",")}) {
    CHECK(contains(error_of(file), "saved as UTF-8"));
  }
}

TEST_CASE("a key that is in doubt is an error, or under the lenient policy one warning") {
  const std::string cases[][3] = {
      {"llama", R"("rope_thetta": 5e5)", R"(did you mean "rope_theta"?)"},
      {"llama", R"("ropeTheta": 5e5)", R"(did you mean "rope_theta"?)"},
      {"llama", R"("factor": 4)", "belongs in rope_scaling"},
      {"llama", R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is 0.5, but is not"},
      {"llama", R"("rope_theta": 5, "rope_parameters": {"rope_theta": 6})", "rope_theta is 5"},
      {"llama", block(R"("factor": 4)"), "no rope_type"},
      {"llama", block(R"("beta_fast": 32)"), "no rope_type"},
      {"phi3", block(R"("long_factor": [1, 2])"), "no rope_type"},
      {"gemma", block(R"("mrope_section": [16, 24, 24])"), "mrope_section"},
      {"llama", block(R"("type": "yarn", "factor": 4, "attn_factor": 2)"), "attn_factor"},
      {"llama", block(R"("type": "dynamic", "rope_type": "linear", "factor": 4)"),
       "but rope_scaling.rope_type is"},
      {"llama", block(R"("type": "linear", "factor": 0.5)"), "shortens"},
      {"llama", block(R"("type": "yarn", "factor": 4, "beta_fast": 1, "beta_slow": 32)"),
       "below beta_slow"},
      {"llama", block(R"("type": "default")") + R"(, "rope_parameters": {"rope_theta": 6})",
       "replaces all of it"},
      {"llama", R"("layer_types": ["linear_attention"])", "layer_types[0]"},
      {"qwen2_vl", block(R"("mrope_interleaved": true)"), "mrope_interleaved"},
      {"deepseek_v2", R"("rope_interleave": false)", "rope_interleave"},
      {"gpt_neox", R"("rope_theta": 5e5)", "rope_theta"},
      {"gptj", block(R"("type": "linear", "factor": 2)"), "rope_scaling"},
      {"apertus", R"("rope_theta": 5e5)", "rope_theta"},
      {"dbrx", R"("attn_config": {"rope_theta": 5}, "rope_parameters": {"rope_theta": 6})",
       "attn_config"},
      {"llama", R"("max_position_embeddings": -1)", "the trained length cannot be read"},
      {"qwen3_vl", R"("vision_config": {"hidden_size": 96})", "the vision tower cannot be read"},
      {"llama", R"("use_nope": true)", "use_nope is true"},
      {"llama", R"("nope_layer_interval": 4)", "nope_layer_interval"},
      {"llama", R"("neox_style": false)", "neox_style"},
      {"llama", R"("position_embedding_type": "absolute")", "position_embedding_type"},
      {"minimax", R"("attn_type_list": [0, 0, 0, 1, 0, 0, 0, 1])", "attn_type_list is a list"},
      // The entry after the 8 layers' is that of an MTP layer.
      {"llama", R"("attn_type_list": [0, 0, 0, 1, 0, 0, 0, 1, 1])", "attn_type_list is a list"},
      {"muse_glimmer_text", R"("layer_rope_theta": [1, 1, 1, 0, 2, 2, 2, 0])", "varies"},
      {"dbrx", R"("attn_config": {"alibi": true})", "attn_config.alibi"},
      {"llava", R"("is_neox_style": false, "text_config": {})", "is_neox_style"},
      {"llava", R"("rope_traditional": true, "text_config": {})", "rope_traditional"},
      {"llava", R"("rotary_base": 5e5, "text_config": {})", "rotary_base"},
      {"llava", R"("head_dim": 64, "text_config": {})", "head_dim"},
      {"llava", R"("beta_fast": 8, "text_config": {})", "beta_fast"},
      {"new_vl", R"("use_3d_rope": true, "text_config": )" + text("qwen3"), "use_3d_rope"},
      {"glm5_next_text", R"("qk_rope_head_dim": 64)", "no layer"},
      {"kimi_linear", R"("mla_use_nope": false)", "mla_use_nope is false"},
      {"jamba", R"("use_rope": true)", "no layer"},
      {"minimax_m3_vl_text", R"("rotary_dim": 32)", "rotary_dim"},
      {"mimo_v2_flash", R"("hybrid_layer_pattern": [0, 0])", "differs at layer 1"},
      {"llava", R"("rope_theta": 5e5, "text_config": {})", "text_config.rope_theta"},
      {"llama", R"("head_dims": 64)", R"(did you mean "head_dim"?)"},
      {"llama", R"("haed_dim": 64)", R"(did you mean "head_dim"?)"},
      {"llama", R"("headDim": 64)", R"(did you mean "head_dim"?)"},
      {"llama", R"("head_size": 64)", "head_size is 64"},
      {"llama", R"("num_hiden_layers": 2)", R"(did you mean "num_hidden_layers"?)"},
      {"llama", R"("n_head": 4)", "but num_attention_heads is 8"},
      {"llama", R"("layer_types": ["gated_deltanet"])", "layer_types[0]"},
      {"llama", R"("rope_theta": null)", "rope_theta is null"},
      {"llama", R"("rope_parameters": {"rope_theta": null})", "rope_parameters.rope_theta is null"},
      {"apertus", R"("rope_theta": null)", "rope_theta is null"},
      {"modernbert", R"("local_rope_theta": null)", "local_rope_theta is null"},
      {"llama", R"("extra": {"rope_scaling": {"factor": 2}})", "extra.rope_scaling"},
      {"llava", R"("text_config": {"hiden_size": 512})", "text_config.hiden_size"},
      {"llava", R"("txet_config": {})", R"(did you mean "text_config"?)"},
      {"qwen3_vl", R"("vision_config": {"rope_thetta": 5})", "vision_config.rope_thetta"},
      {"qwen3_vl", R"("vision_config": {"spatial_merge_sise": 1})", "spatial_merge_size"},
      {"gemma3_text", R"("local_rope_theta": 1e6)", "local_rope_theta"},
      {"gemma3_text", R"("global_rope_theta": 1e4)", "global_rope_theta"},
      {"gemma3_text", R"("rope_local_base_freq": 1e6, "rope_parameters":
          {"sliding_attention": {"rope_theta": 1e4}})",
       "rope_local_base_freq"},
      {"gemma3_text", R"("rope_scaling_factor": 1, )" + block(R"("type": "linear", "factor": 8)"),
       "rope_scaling_factor"},
      {"gemma3_text", R"("sliding_window_patern": 2)", "sliding_window_pattern"},
      {"qwen3_next", R"("num_hidden_layers": 3, "full_attention_interval": 2, "layer_types":
          ["full_attention", "linear_attention", "full_attention"])",
       "layer_types differs at layer 0"},
      {"llama", R"("rope_parameters": {"attention": {"rope_theta": 5},
          "full_attention": {"rope_theta": 6}})",
       "which differs"},
      {"llama", R"("rope_parameters": {"rope_dim": 64})", "rope_dim"},
      {"grok-1", R"("extrapolation_factor": 0.5)", "extrapolation_factor"},
      {"mimo_v2", "", "engines differ"},
      {"bailing_moe", R"("rotary_dim": 32, "partial_rotary_factor": 0.5)", "rotary_dim is 32"},
      {"deepseek_v32", R"("rope_interleave": false)", "rope_interleave"},
      {"chatglm", R"("rope_ratio": 16)", "rope_ratio is 16"},
      {"new_lm", R"("rope_theta": 5e5)", R"("new_lm" is not known)"}};
  for (const auto& [type, keys, expected] : cases) {
    const std::string error = error_of(text(type, keys));
    INFO(keys << ": " << error);
    CHECK((contains(error, expected) && contains(error, "--lenient")));
    const auto model = parse(text(type, keys), {.policy = Policy::lenient});
    REQUIRE(model);
    REQUIRE(model->warnings.size() == 1);
    CHECK(contains(model->warnings[0], expected));
  }
}

TEST_CASE("a key may be given twice only with one value") {
  const std::string twice =
      with_raw(R"("rope_theta": {"a": 1, "a": 2}, "x": 1, "x": 2,)", R"("rope_theta": 7)");
  CHECK(contains(error_of(twice), "rope_theta is given twice"));
  const auto last = parse(twice, {.policy = Policy::lenient});
  CHECK((has_theta(*last->layer(0), 7) && last->warnings.size() == 1));
  CHECK(has_theta(*parse(with_raw(R"("rope_theta": 7.0,)", R"("rope_theta": 7)"))->layer(0), 7));
}

TEST_CASE("each way on settles its doubt, and no other") {
  const std::string thetas = R"("rope_theta": 5, "rope_parameters": {"rope_theta": 6})";
  CHECK(contains(error_of(text("llama", thetas)), "--theta X, --ignore rope_theta, or --lenient"));
  CHECK(has_theta(plan("llama", thetas, {.ignore = {"rope_theta"}}), 6));
  CHECK(has_theta(plan("llama", thetas, {.ignore = {"rope_parameters.rope_theta"}}), 5));
  CHECK(has_theta(plan("llama", thetas, {.theta = 9}), 9));
  CHECK(has_theta(plan("llama", R"("rope_theta": null)", {.theta = 9}), 9));
  CHECK(!parse(text("llama", thetas), {.pairing = Pairing::half, .ignore = {"theta", "factor"}}));

  const std::string extra = block(R"("type": "linear", "factor": 2, "mode": 1)");
  CHECK(has_theta(plan("llama", extra, {.ignore = {"mode"}}), 1e4, 2));
  CHECK(has_theta(plan("llama", extra, {.ignore = {"rope_scaling.mode"}}), 1e4, 2));
  CHECK(plan("qwen3", R"("rope_traditional": true)", {.pairing = Pairing::adjacent}).pairing ==
        Pairing::adjacent);
  CHECK(has_theta(plan("qwen", R"("use_dynamic_ntk": true)", {.scaling = Linear{2}}), 1e4, 2));

  const Plan like = plan("new_lm", R"("rope_theta": 5)", {.like = "glm4"});
  CHECK((like.pairing == Pairing::adjacent && like.rotary_dim == 64 && has_theta(like, 5)));
  CHECK(load("new_vl", R"("text_config": )" + text("new_lm"), {.like = "qwen3_vl"}).multimodal);
  CHECK(parse(text("new_lm", R"("rope_theta": 5)")).error().code == ErrorCode::unsupported);
  CHECK(contains(error_of(text("new_lm", R"("rope_odd": 5)"), {.like = "llama"}), "rope_odd"));
  CHECK(contains(error_of(text("llama"), {.like = "lama"}), R"(--like is "lama")"));
}

TEST_CASE("a key that restates the plan, or is no misspelling, is in no doubt") {
  CHECK(
      has_theta(plan("gemma3_text", R"("local_rope_theta": 1e4, "global_rope_theta": 1e6)"), 1e4));
  CHECK(plan("llama", R"("v_head_dim": 64, "num_labels": 2, "encoder_config": {},
      "audio_config": {"rope_theta": 5}, "_head_dim": 4)")
            .head_dim == 128);
  CHECK(has_theta(plan("llama", R"("rope_theta": 6, "factor": 2, "rope_parameters":
      {"rope_type": "linear", "rope_theta": 6}, )" +
                                    block(R"("type": "linear", "factor": 2)")),
                  6, 2));
  CHECK(has_theta(plan("llama", R"("rope_theta": 6, "rope_parameters": {"rope_theta": 6.0},
      "partial_rotary_factor": 1, "rotary_dim": 128, "use_mrope": false, "use_nope": false,
      "position_embedding_type": "rope", "mlp_layer_types": [0, 1, 1, 1, 1, 1, 1, 1])"),
                  6));
}

TEST_CASE("files as people save them give the clean file's plans") {
  const std::string keys =
      R"("rope_theta": 5000.5, )" + block(R"("type": "linear", "factor": "2.5")");
  const std::string clean = text("llama", keys);
  const std::string saved[] = {
      "\xef\xbb\xbf" + clean, with_raw("\r\n// it's \"NaN\r\n/* \" */", keys),
      with_raw(R"("limits": [NaN, Infinity, -Infinity], "note": "\" NaN // \\",)", keys),
      with_raw("\"author\": \"Ren\xc3\xa9\",", keys)};
  for (const std::string& file : saved) {
    const auto model = parse(file);
    INFO(model.error().message);
    REQUIRE(model);
    CHECK(has_theta(*model->layer(0), 5000.5, 2.5));
    CHECK(model->warnings.empty());
  }
  CHECK(has_theta(*parse_config(nlohmann::json::parse(clean), "json")->layer(0), 5000.5, 2.5));
  const char* const c_string = clean.c_str();
  CHECK(has_theta(*parse_config(c_string, "C string")->layer(0), 5000.5, 2.5));
}

// Hidden, since it needs the two locales that CMakeLists.txt compiles.
TEST_CASE("no locale changes a number", "[.locale]") {
  const std::string config = text("llama", R"("rope_theta": 5000.5)");
  REQUIRE(std::setlocale(LC_ALL, "de_DE.UTF-8") != nullptr);
  CHECK(has_theta(*parse(config)->layer(0), 5000.5));
  REQUIRE(std::setlocale(LC_ALL, "ps_AF.UTF-8") != nullptr);
  CHECK(contains(error_of(config), "LC_NUMERIC"));
}

TEST_CASE("text from the file is cut short and stripped of control characters") {
  const std::string error =
      error_of(text("llama", block(R"("type": "\u001b[2J\n)" + std::string(9999, 'x') + '"')));
  CHECK(contains(error, R"("?[2J?xxx)"));
  CHECK(contains(error, R"(x..."; it must be)"));
}

TEST_CASE("the lenient policy falls back to unscaled RoPE, for a bad scaling block alone") {
  const LoadOptions lenient{.policy = Policy::lenient};
  for (const std::string& keys :
       {block(R"("type": "new", "factor": 2)"), block(R"("type": "linear", "factor": -1)"),
        block(R"("type": "llama3", "factor": 8, "low_freq_factor": 4, "high_freq_factor": 1)"),
        std::string(R"("rope_scaling": "linear")")}) {
    for (const char* type : {"llama", "modernbert", "gemma3_text", "deepseek_v3"}) {
      const auto model = parse(text(type, keys), lenient);
      INFO(type << ": " << keys << ": " << model.error().message);
      REQUIRE(model);
      CHECK(fingerprint(*model) == fingerprint(load(type)));
      REQUIRE(model->warnings.size() == 1);
      CHECK(contains(model->warnings[0], "using unscaled RoPE"));
    }
  }
  CHECK(parse(text("qwen3_vl", block(R"("type": "new")")), lenient)->layer(0)->axis_count == 3);
  CHECK(!parse(text("llama", R"("rope_theta": 0)"), lenient));
}

TEST_CASE("a checkpoint warns once for each scheme, from any thread", "[threads]") {
  Counted sink;
  const std::string config = text("llama", block(R"("type": "new")"));
  std::atomic<int> kept = 0;
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 10; ++i) {
        kept += static_cast<int>(parse_config(config, "first", sink.options)->warnings.size());
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(kept == 80);
  CHECK(sink.count == 1);
  CHECK(parse_config(config, "second", sink.options));
  CHECK(sink.count == 2);
  CHECK(parse_config(text("llama", block(R"("type": "newer")")), "first", sink.options));
  CHECK(sink.count == 3);

  Counted second;
  CHECK(parse_config(config, "first", second.options));
  CHECK(second.count == 0);
  second.options.repeat_warnings = true;
  for (const int loads : {1, 2}) {
    CHECK(parse_config(config, "first", second.options));
    CHECK(second.count == loads);
  }
}

TEST_CASE("checkpoints are told apart by their whole path") {
  const test::Scratch scratch;
  const std::filesystem::path& root = scratch.path;
  for (const char* folder : {"a/model", "b/model"}) {
    std::filesystem::create_directories(root / folder);
    std::ofstream(root / folder / "config.json") << text("llama", block(R"("type": "new")"));
  }
  Counted sink;
  CHECK(load_config(root / "a/model", sink.options));
  CHECK(load_config(root / "b/../a/model/config.json", sink.options));
  CHECK(sink.count == 1);
  CHECK(load_config(root / "b/model", sink.options));
  CHECK(sink.count == 2);
}

TEST_CASE("a path may have letters of any script") {
  const test::Scratch scratch;
  const std::filesystem::path folder = scratch.path / u8"mod\u00e8le-\u6a21\u578b";
  std::filesystem::create_directory(folder);
  CHECK(load_config(folder).error().code == ErrorCode::io);
  CHECK(contains(load_config(folder).error().message, "mod\xc3\xa8le-\xe6\xa8\xa1"));
  CHECK(contains(parse_config("", "a\x1b[2J\xc2\x9b!").error().message, "a?[2J?!"));
  std::ofstream(folder / "config.json") << text("llama");
  CHECK(load_config(folder));
}

#ifdef ROPEKIT_TEST_CAN_MEASURE_STACK
TEST_CASE("a load takes under 128 KiB of stack, its result included") {
  const std::string longrope = R"("type": "longrope", "short_factor": )" + repeated("1", 64) +
                               R"(, "long_factor": )" + repeated("4", 64);
  const LoadOptions options{.policy = Policy::lenient, .on_warning = [](std::string_view) {}};
  for (const std::string& config :
       {text("phi3", block(longrope)), text("ernie4_5_vl_moe"),
        text("phimoe", block(longrope + R"(, "short_mscale": 1, "long_mscale": 2)")),
        text("k2_horizon", R"("rope_head_dim": 64)"), text("llama", block(R"("type": "new")")),
        text("deepseek_v4", R"("num_mtp_layers": 1, )" + block(R"("type": "yarn", "factor": 4)")),
        text("deepseek_v32", R"("num_mtp_layers": 1, )" + block(R"("type": "yarn", "factor": 4)")),
        text("qwen3_vl", R"("vision_config": {}, )" + block(R"("type": "yarn", "factor": 4)"))}) {
    INFO(config);
    bool loaded = false;
    const std::size_t used =
        test::stack_used_by([&] { loaded = bool{parse_config(config, "stack", options)}; });
    CHECK((loaded && used > 16384));
    CHECK(used < 131072);
  }
  CHECK(test::stack_used_by([&] { (void)load_config(ROPEKIT_SOURCE_DIR "/tools/demo", options); }) <
        131072);
}
#endif

TEST_CASE("each limit is met, and refused one step past it") {
  CHECK(plan("llama", R"("head_dim": 1024)").head_dim == 1024);
  CHECK(contains(error_of(text("llama", R"("head_dim": 1026)")), "to 1024"));
  CHECK(load("llama", R"("num_hidden_layers": 4096)").layer_count() == 4096);
  CHECK(contains(error_of(text("llama", R"("num_hidden_layers": 4097)")), "to 4096"));

  const auto nested = [](std::size_t depth) {
    return with_raw("\"x\":" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + ",");
  };
  CHECK(parse(nested(64)));
  CHECK(contains(error_of(nested(65)), "64 levels"));

  std::string padded = text("llama");
  padded.resize(std::size_t{16} << 20, ' ');
  CHECK(parse(padded));
  CHECK(contains(error_of(padded + ' '), "16 MiB"));
#ifdef __linux__
  CHECK(contains(load_config("/dev/zero").error().message, "16 MiB"));
#endif

  std::string many;
  for (int i = 0; i < 100; ++i) many += "\"rope_" + std::to_string(i) + "\": 1,";
  CHECK(parse(with_raw(many), {.policy = Policy::lenient})->warnings.size() == 33);
}
