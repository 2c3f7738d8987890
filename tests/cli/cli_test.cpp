// plan, apply, table and positions, and what all commands share.
#include "folder.hpp"
#include "ropekit/dispatch.hpp"
#include "ropekit/readers.hpp"

using namespace cli;

namespace {

// One head [1, 0, 0, 0], whose first dim becomes the gain times the cosine of pair 0.
Tensors unit_head() { return Tensors().add<float>("q", "F32", {1, 1, 4}, {1, 0, 0, 0}); }

Tensors unit_at(std::int64_t position) {
  return unit_head().add<std::int64_t>("positions", "I64", {1}, {position});
}

}  // namespace

TEST_CASE("bad usage exits with 2, and bad input with 1") {
  const Folder folder;
  CHECK(contains(folder.run("--help").out, "name the mistake"));
  CHECK(contains(folder.run("apply -h").out, "--layout"));
  CHECK(folder.run("help apply").out == folder.run("apply -h").out);
  CHECK(folder.run("--version").out.starts_with("ropekit 0."));
  folder.check_fails("", 2, "no command");
  folder.check_fails("plna nope.json", 2, "did you mean \"plan\"");
  folder.check_fails("plan", 2, "MODEL is required");
  folder.check_fails("plan nope.json --jsno", 2, "did you mean \"--json\"");
  folder.check_fails("plan nope.json --seq-len", 2, "--seq-len");
  folder.check_fails("plan nope.json --svg --json", 2, "needs a value");
  folder.check_fails("plan nope.json --seq-len 0", 2, "not in range");
  folder.check_fails("plan nope.json --theta nan", 2, "not a number");
  folder.check_fails("plan nope.json --theta -1", 2, "positive");
  folder.check_fails("plan nope.json --scaling linear,facter=2", 2, "facter");
  folder.check_fails("plan nope.json --seq-len 4k", 2, "whole number");
  folder.check_fails("apply nope.json a b --numerics=fast", 2, "{exact,transformers}");
  folder.check_fails("emit nope.json --namespace 'a;b'", 2, "C++ name");
  folder.check_fails("plan missing.json", 1, "missing.json: cannot read it");
  folder.check_fails("plan nope.json --svg missing/a.svg", 1, "cannot write it");
  folder.check_fails("plan nope.json >&-", 1, "cannot write the output");
  for (const std::string name :
       {"int", "a::class", "linux", "free", "__x", "a::", "::a", "1a", "a:b"}) {
    folder.check_fails("emit nope.json --namespace " + name, 2, "is taken");
  }
  CHECK(folder.run("emit nope.json --namespace integer::free").status == 0);
}

TEST_CASE("a number with a leading zero is decimal") {
  const Folder folder;
  REQUIRE(folder.run("table longrope.json out --rows 010").status == 0);
  CHECK(folder.tensor<float>("out", "cos_sin_cache").size() == 40);
}

TEST_CASE("braces in a user's text stay as they are") {
  const Folder folder;
  folder.write("in", unit_at(1).bytes());
  folder.check_fails("apply longrope.json in out --q '{}%s{'", 1, "named \"{}%s{\"");
  folder.check_fails("plan nope.json --theta '{0}'", 2, "\"{0}\" is not a number");
}

TEST_CASE("an emitted header uses public names only") {
  const std::string header = Folder().run("emit vision.json").out;
  CHECK(contains(header, "layer_at_length"));
  CHECK_FALSE(contains(header, "detail"));
  CHECK_FALSE(contains(header, "ROPEKIT_"));
}

TEST_CASE("output to a file that the shell has opened is appended") {
  const Folder folder;
  for (const std::string output :
       {"/dev/stdout >>log", "/dev/stderr 2>>log", "/dev/fd/7 7>>log", "log >>log"}) {
    INFO(output);
    folder.write("log", "earlier lines\n");
    CHECK(folder.run("plan nope.json --svg " + output).status == 0);
    CHECK(folder.read("log").starts_with("earlier lines\n<"));
    CHECK(contains(folder.read("log"), "</svg>"));
  }
}

TEST_CASE("inputs may be pipes") {
  const Folder folder;
  folder.write("in", unit_at(1).bytes());
  CHECK(folder.run("apply longrope.json in out").status == 0);
  CHECK(folder.read("out") != folder.read("in"));
  CHECK(folder.run("apply longrope.json - -", "cat in | ").out == folder.read("out"));
  CHECK(folder.run("apply /dev/stdin in -", "cat longrope.json | ").out == folder.read("out"));
  CHECK(contains(folder.run("apply longrope.json - -", "cat in in | ").err, "after its last"));
  folder.write("in", unit_at(1).bytes().substr(0, unit_at(1).bytes().size() - 1));
  CHECK(contains(folder.run("apply longrope.json - -", "cat in | ").err, "truncated"));
}

TEST_CASE("apply asks about a key or positions under another name") {
  const Folder folder;
  for (const char* name : {"key", "K", "xk"}) {
    folder.write("in", unit_at(1).add<float>(name, "F32", {1, 1, 4}, {1, 2, 3, 4}).bytes());
    folder.check_fails("apply longrope.json in out", 1, "give --k");
  }
  CHECK(folder.run("apply longrope.json in out --k none").status == 0);
  CHECK(folder.tensor<float>("out", "xk") == std::vector<float>{1, 2, 3, 4});
  for (const char* name : {"cache_position", "offset", "idx", "cu_seqlens"}) {
    folder.write("in", unit_head().add<int>(name, "I32", {1}, {7}).bytes());
    folder.check_fails("apply longrope.json in out", 1, "give --positions");
  }
  folder.write("in", unit_at(1).add<std::int64_t>("position_ids", "I64", {1}, {2}).bytes());
  folder.check_fails("apply longrope.json in out", 1, "differ");
  folder.write("in", unit_head()
                         .add<float>("v", "F32", {1, 1, 4}, {1, 2, 3, 4})
                         .add<int>("input_ids", "I32", {1}, {7})
                         .bytes());
  CHECK(folder.run("apply longrope.json in out").status == 0);
}

TEST_CASE("a layout that two readings fit is settled by all tensors, the config or the user") {
  const Folder folder;
  // Whether the second head in memory, (1, 0), was taken for the second token.
  const auto is_heads_first = [&](const std::string& flags) {
    REQUIRE(folder.run("apply . in out " + flags).status == 0);
    return folder.tensor<float>("out", "q")[3] != 0;
  };
  const auto heads = [](int count) {
    std::vector<float> values;
    for (int i = 0; i < count; ++i) values.insert(values.end(), {1, 0});
    return values;
  };
  folder.write("config.json",
               R"({"model_type": "llama", "head_dim": 2, "num_attention_heads": 3})");
  const Tensors square =
      Tensors().add("q", "F32", {3, 3, 2}, heads(9)).add<int>("positions", "I32", {3}, {0, 1, 2});
  folder.write("in", Tensors(square).add("k", "F32", {1, 3, 2}, heads(3)).bytes());
  CHECK(is_heads_first(""));
  folder.write("in", Tensors(square).add("k", "F32", {3, 1, 2}, heads(3)).bytes());
  CHECK_FALSE(is_heads_first(""));
  folder.write("in", square.bytes());
  folder.check_fails("apply . in out", 1, "give --layout thd or htd");
  CHECK(is_heads_first("--layout htd"));
  folder.write("in", Tensors().add("q", "F32", {3, 5, 2}, heads(15)).bytes());
  CHECK(is_heads_first(""));
  folder.write("in", Tensors().add("q", "F32", {2, 5, 2}, heads(10)).bytes());
  folder.check_fails("apply . in out", 1, "give --layout");
}

TEST_CASE("no command replaces a file that it could not have written, unless forced") {
  const Folder folder;
  folder.write("in", unit_at(1).bytes());
  REQUIRE(folder.run("vectors longrope.json golden").status == 0);
  const std::string others[] = {folder.read("nope.json"), "GGUF", "<svg>a logo</svg>",
                                Tensors().add<float>("weight", "F32", {1}, {1}).bytes()};
  for (const std::string command :
       {"vectors longrope.json ", "table longrope.json --rows 2 ", "apply longrope.json in ",
        "plan longrope.json --svg ", "check longrope.json golden --svg "}) {
    INFO(command);
    for (const std::string& bytes : others) {
      folder.write("mine", bytes);
      folder.check_fails(command + "mine", 1, "--force");
      CHECK(folder.read("mine") == bytes);
    }
    CHECK(folder.run(command + "mine --force").status == 0);
    CHECK(folder.run(command + "mine").status == 0);
    folder.write("mine", "");
    CHECK(folder.run(command + "mine").status == 0);
  }
  // An engine's dump has the names of vectors, and those are no table.
  folder.check_fails("vectors longrope.json in", 1, "--force");
  folder.check_fails("table longrope.json golden --rows 2", 1, "--force");
}

TEST_CASE("a path keeps its accents in messages") {
  const Folder folder;
  folder.check_fails("plan mod\xc3\xa8le.json", 1, "mod\xc3\xa8le.json");
  folder.check_fails("apply longrope.json d\xc3\xa9j\xc3\xa0 out", 1, "d\xc3\xa9j\xc3\xa0");
}

TEST_CASE("--like and --ignore are the way on") {
  const Folder folder;
  folder.write("config.json",
               R"({"model_type": "new_lm", "head_dim": 4, "rope_a": 1, "rope_b": 1})");
  folder.check_fails("plan .", 1, "--like TYPE");
  folder.check_fails("plan . --like cohere --ignore rope_a", 1, "--ignore rope_b");
  const Outcome read = folder.run("plan --ignore rope_a --ignore rope_b . --like cohere");
  CHECK((contains(read.out, "adjacent") && read.err.empty()));
}

TEST_CASE("a header may have up to 16 MiB") {
  const Folder folder;
  const Tensors tensors = unit_at(1);
  folder.write("in", tensors.bytes());
  REQUIRE(folder.run("apply longrope.json in expected").status == 0);

  std::string header = tensors.header.dump();
  header.resize(std::size_t{16} << 20, ' ');
  folder.write("in", framed(header, tensors.data));
  REQUIRE(folder.run("apply longrope.json in out").status == 0);
  CHECK(folder.tensor<float>("out", "q") == folder.tensor<float>("expected", "q"));

  const std::string too_long = framed(header + ' ', tensors.data);
  const std::string refusal = "16777217 bytes, over the limit of 16 MiB";
  folder.write("in", too_long);
  folder.check_fails("apply longrope.json in unwritten", 1, refusal);
  // The length alone is enough to refuse it, so none of the header is read.
  folder.write("in", too_long.substr(0, 8));
  CHECK(contains(folder.run("apply longrope.json - unwritten", "cat in | ").err, refusal));
  CHECK(!fs::exists(folder.path / "unwritten"));
}

TEST_CASE("plan") {
  const Folder folder;
  const json nope = json::parse(folder.run("plan nope.json --json").out);
  CHECK(nope["layers"] == json::parse("[0, 0, 0, null]"));
  CHECK(nope["plans"][0]["inv_freq"] == json::parse("[1, 0.01]"));
  CHECK(nope["plans"][0]["axis"].is_null());
  CHECK(nope["plans"][0]["mlx"] == json::parse(R"({"dims": 4, "traditional": false, "base": 1e4,
                                                   "scale": 1, "freqs": null, "gain": 1})"));
  const json mrope = json::parse(folder.run("plan vision.json --json").out)["plans"][0];
  CHECK(mrope.at("mlx").is_null());
  CHECK(contains(mrope["mlx_error"].get<std::string>(), "one axis"));
  CHECK(json::parse(folder.run("plan vision.json --json").out)["plans"][0]["axis"] ==
        json::parse("[0, 0, 1, 1, 2, 2]"));
  CHECK(json::parse(folder.run("plan longrope.json --json --seq-len 4097")
                        .out)["plans"][0]["inv_freq"][0] == 0.4);
  CHECK(
      contains(json::parse(folder.run("plan listed_axes.json --json --lenient").out)["warnings"][0]
                   .get<std::string>(),
               R"(rope_?#error */ "\)"));

  folder.write("config.json", R"({"model_type": "llama", "rope_theta": 5e5, "rope_scaling":
      {"type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
       "original_max_position_embeddings": 8192}})");
  const Outcome llama = folder.run("plan . --svg plan.svg");
  for (const char* part :
       {"layers 0-31", "0-28 ", "29-34 ", "35-63         8 times", "8192 trained"}) {
    CHECK(contains(llama.out, part));
  }
  CHECK(llama.err.empty());
  CHECK(contains(folder.read("plan.svg"), "trained context: 8192"));

  folder.write("odd.json",
               R"({"model_type": "<a>", "head_dim": 4, "num_layers": 1, "rope_scaling": 3})");
  folder.check_fails("plan odd.json --like llama", 1, "rope_scaling is 3");
  CHECK(contains(folder.run("plan odd.json --lenient --svg plan.svg").err,
                 "warning: odd.json: using unscaled"));
  CHECK(!contains(folder.read("plan.svg"), "<a>"));
}

TEST_CASE("apply rotates q and k in their own types, and keeps the rest") {
  const Folder folder;
  folder.write("in", Tensors()
                         .add<char>("other", "U8", {3}, {1, 2, 3})
                         .add<std::uint16_t>("q", "F16", {1, 1, 4}, {0x3c00, 0, 0, 0})
                         .add<std::uint16_t>("k", "BF16", {1, 2, 4}, {0x3f80, 0, 0, 0, 0, 0, 0, 0})
                         .add<std::int32_t>("positions", "I32", {1}, {1})
                         .bytes());
  CHECK(folder.run("apply nope.json in out --layer 3").status == 0);
  CHECK(folder.read("out") == folder.read("in"));
  folder.check_fails("apply nope.json in in", 1, "give --layer");
  CHECK(folder.run("apply nope.json in in --layer 0").status == 0);
  // cos 1 = 0.5403 and sin 1 = 0.8415
  CHECK(folder.tensor<std::uint16_t>("in", "q") ==
        std::vector<std::uint16_t>{0x3853, 0, 0x3abb, 0});
  CHECK(folder.tensor<std::uint16_t>("in", "k") ==
        std::vector<std::uint16_t>{0x3f0a, 0, 0x3f57, 0, 0, 0, 0, 0});
  CHECK(folder.tensor<char>("in", "other") == std::vector<char>{1, 2, 3});

  folder.write("empty", Tensors()
                            .add<float>("q", "F32", {0, 1, 4}, {})
                            .add<int>("positions", "I32", {0}, {})
                            .bytes());
  CHECK(folder.run("apply longrope.json empty out").status == 0);
}

TEST_CASE("apply takes the length from the positions, unless it is given") {
  const Folder folder;
  const long double gain = std::sqrt(1 + std::log(32.0L) / std::log(4096.0L));
  folder.write("in", unit_at(5000).bytes());
  CHECK(folder.run("apply longrope.json in out").err.empty());
  CHECK(std::abs(folder.tensor<float>("out", "q")[0] - gain * std::cos(2000.0L)) < 3e-7);
  folder.check_fails("apply longrope.json in out --seq-len 4096", 1, "serves only 4096");
  folder.check_fails("table longrope.json t --rows 5000 --seq-len 9", 1, "serves only 4096");
  folder.write("in", unit_at(5).bytes());
  CHECK(folder.run("apply longrope.json in out --seq-len 5000").err.empty());
  CHECK(std::abs(folder.tensor<float>("out", "q")[0] - gain * std::cos(2.0L)) < 3e-7);
}

TEST_CASE("a failed apply names the cause and harms no file") {
  const Folder folder;
  const std::string good = unit_at(1).bytes();
  const auto entry = [](const std::string& members) {
    return framed(R"({"q": {)" + members + "}}", "12345678");
  };
  const std::pair<std::string, const char*> cases[] = {
      {"abc", "too few"},
      {"some other file", "not a safetensors, .npz or .npy file"},
      {good.substr(0, 20), "its header would end past it"},
      {good.substr(0, good.size() - 1), "truncated"},
      {framed("{,", ""), "invalid JSON"},
      {framed("[]", ""), "not a JSON object"},
      {framed(R"({"q": )" + std::string(64, '['), ""), "limit of 64 levels"},
      {framed(R"({"q": 1, "q": 2})", ""), "twice"},
      {entry(R"("dtype": "F99")"), "q.dtype"},
      {entry(R"("dtype": "F32", "shape": [-1])"), "q.shape[0]"},
      {entry(R"("dtype": "F32", "shape": [4294967296, 4294967296])"), "q.shape"},
      {entry(R"("dtype": "F32", "shape": [1], "data_offsets": [4, 0])"), "q.data_offsets[1]"},
      {entry(R"("dtype": "F32", "shape": [1], "data_offsets": [0, 8])"), "needs 4"},
      {entry(R"("dtype": "U8", "shape": [2], "data_offsets": [0, 2]}, "k": {
          "dtype": "U8", "shape": [2], "data_offsets": [1, 3])"),
       "overlap"},
      {entry(R"("dtype": "F32", "shape": [1], "data_offsets": [4, 8])"), "4 bytes before q"},
      {entry(R"("dtype": "F32", "shape": [1], "data_offsets": [0, 4])"), "after its last tensor"},
      {entry(R"("dtype": "F32", "shape": ["2"], "data_offsets": [0, 8])"), "plain digits"},
      {entry(R"("dtype": "F32", "shape": [2], "data_offsets": [0, 8.0])"), "plain digits"},
      {framed(R"({"__metadata__": {"step": 1}})", ""), "__metadata__.step is 1"},
      {framed(R"({"__metadata__": "x"})", ""), "an object of strings"},
      {framed(std::string("{}\0x", 4), ""), "NUL"},
      {framed("{}", ""), "no tensor named \"q\""},
      {unit_head().add<char>("positions", "BOOL", {1}, {1}).bytes(), "positions is BOOL [1]"},
      {unit_head().add<int>("positions", "I32", {2, 1}, {1, 2}).bytes(), "ax"},
      {unit_at(1).add<float>("k", "F32", {1, 1, 2}, {1, 2}).bytes(), "k is F32 [1, 1, 2]"},
      {unit_at(std::int64_t{1} << 31).bytes(), "position"}};
  for (const auto& [bytes, words] : cases) {
    folder.write("in", bytes);
    folder.check_fails("apply longrope.json in in", 1, words);
    CHECK(folder.read("in") == bytes);
  }
  folder.write("in", good);
  folder.check_fails("apply longrope.json in out --layer 2", 1, "layer 2");
  folder.check_fails("apply longrope.json in .", 1, "cannot write it");
  if (fs::exists("/dev/full"))
    folder.check_fails("apply longrope.json in /dev/full", 1, "No space");
  CHECK(!fs::exists(folder.path / "out"));

  // A limit on file size stands in for a full disk.
  const std::string large = unit_at(1).add("x", "U8", {9000}, std::vector<char>(9000)).bytes();
  folder.write("in", large);
  const std::ptrdiff_t files = folder.size();
  CHECK(folder.run("apply longrope.json in in", "ulimit -f 2; ").status == 1);
  CHECK(folder.run("apply longrope.json in out", "ulimit -f 2; ").status == 1);
  CHECK(folder.read("in") == large);
  CHECK(folder.size() == files);
}

TEST_CASE("table") {
  const Folder folder;
  // Row 3 of pair 1, whose frequency is 0.01.
  const auto holds = [&](const char* name, std::size_t at, double want) {
    return std::abs(folder.tensor<float>("out", name).at(at) - want) < 1.5e-7;
  };
  CHECK(folder.run("table nope.json out --rows 4 --layer 0").err.empty());
  CHECK((holds("cos_sin_cache", 13, std::cos(0.03)) && holds("cos_sin_cache", 15, std::sin(0.03))));
  CHECK(folder.run("table nope.json out --rows 4 --layer 0 --layout onnx").status == 0);
  CHECK((holds("cos_cache", 7, std::cos(0.03)) && holds("sin_cache", 7, std::sin(0.03))));
  CHECK(folder.run("table nope.json - --rows 4 --layer 0 --layout transformers >out").status == 0);
  CHECK((holds("cos", 15, std::cos(0.03)) && holds("sin", 13, std::sin(0.03))));
  // That many rows take LongRoPE's long factors.
  CHECK(folder.run("table longrope.json out --rows 4097").status == 0);
  CHECK(
      holds("cos_sin_cache", 6, std::sqrt(1 + std::log(32.0) / std::log(4096.0)) * std::sin(0.4)));
  folder.check_fails("table nope.json out --rows 4", 1, "give --layer");
  folder.check_fails("table nope.json out", 2, "needs --rows");
  folder.check_fails("table nope.json out --rows 4 --layout ggml", 2, "{vllm,onnx,transformers}");
  folder.check_fails("table nope.json out --rows 4 --layer 3", 1, "layer 3 rotates nothing");
  folder.check_fails("table longrope.json out --rows 268435457", 1, "limit of 4 GiB");
}

TEST_CASE("a table has the bits of the dispatched kernels") {
  const Folder folder;
  REQUIRE(folder.run("table longrope.json out --rows 999").status == 0);
  const auto model = ropekit::readers::load_model(folder.path / "longrope.json");
  std::vector<float> table(std::size_t{999} * 4);
  REQUIRE(ropekit::dispatch::fill_table(*model->layer(0), ropekit::Positions::start(0),
                                        ropekit::vllm_table<float>(table, 999)));
  CHECK((folder.tensor<float>("out", "cos_sin_cache") == table));
}

TEST_CASE("positions") {
  const Folder folder;
  const auto answer = [&](const std::string& request) {
    folder.write("request", request);
    return json::parse(folder.run("positions vision.json request").out);
  };
  CHECK(answer(R"({"input_ids": [1, 1, 8, 8, 8, 8, 8, 8, 1], "image_grid_thw": [[1, 4, 6]]})") ==
        json::parse(R"({"positions": [[0, 1, 2, 2, 2, 2, 2, 2, 5], [0, 1, 2, 2, 2, 3, 3, 3, 5],
                                      [0, 1, 2, 3, 4, 2, 3, 4, 5]],
                        "delta": -3, "next_position": 6})"));
  CHECK(answer(R"({"input_ids": [0, 0, 8, 8, 8, 8], "attention_mask": [0, 0, 1, 1, 1, 1],
                   "image_grid_thw": [[1, 4, 4]]})")["next_position"] == 2);
  CHECK(answer(R"({"input_ids": [[0, 9, 9, 9, 9]], "attention_mask": [[0, 1, 1, 1, 1]],
                   "video_grid_thw": [[4, 2, 2]], "second_per_grid_ts": [0.75]})")["positions"]
                                                                                  [0] ==
        json::parse("[0, 0, 1, 3, 4]"));
  CHECK(answer(R"({"input_ids": [9, 9, 9, 9], "video_grid_thw": [[4, 2, 2]],
                   "video_second_per_grid": [0.75]})")["positions"][0] ==
        json::parse("[0, 1, 3, 4]"));
  // A collator's marks of one whole prompt change nothing, whatever they are at padding.
  CHECK(answer(R"({"input_ids": [[0, 1, 1]], "attention_mask": [[false, true, true]],
                   "position_ids": [[1, 0, 1]], "seq_idx": [[-1, 0, 0]],
                   "cache_position": [0, 1, 2]})")["next_position"] == 2);
  // Nor does a model's own answer, which has a row for each axis and may have fractions.
  CHECK(answer(R"({"input_ids": [[0, 1, 1]], "attention_mask": [[0, 1, 1]],
                   "position_ids": [[[0, 0, 0.5]], [[0, 0, 0]], [[0, 0, 0]]]})")["delta"] == 0);
  folder.check_fails("positions nope.json request", 1, "smollm3");

  const char* const cases[][2] = {
      {"[]", "JSON object"},
      {"{}", "input_ids is missing"},
      {R"({"input_ids": [1.5]})", "input_ids[0] is 1.5"},
      {R"({"input_ids": [8]})", "image_grid_thw"},
      {R"({"input_ids": [8], "image_grid_thw": [[1, 2]]})", "3 values"},
      {R"({"input_ids": [1, 1], "cu_seqlens": [0, 1, 2]})", "packs"},
      {R"({"input_ids": [1, 1], "seq_idx": [0, 1]})", "have one value"},
      {R"({"input_ids": [1, 1], "position_ids": [[0, 0]]})", "count from 0"},
      {R"({"input_ids": [1, 1], "position_ids": [[0, 0], [0, 0], [0, 0]]})", "exactly once"},
      {R"({"input_ids": [1], "position_ids": [[[9]], [[7]], [[7]], [[7]]]})", "exactly once"},
      {R"({"input_ids": [1], "cache_position": [9]})", "start at 0"},
      {R"({"input_ids": [[1], [1]]})", "each prompt of a batch"},
      {R"({"input_ids": [1], "atention_mask": [0]})", "did you mean"}};
  for (const auto& [request, words] : cases) {
    folder.write("request", request);
    folder.check_fails("positions vision.json request", 1, words);
  }
}
