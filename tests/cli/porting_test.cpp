// diff, check and vectors, and the tensors and overrides that a porter brings.
#include <numeric>

#include "folder.hpp"
#include "tensor_file.hpp"

using namespace cli;

namespace {

const std::string dumps = ROPEKIT_SOURCE_DIR "/tests/cli/dumps/";
const std::string ggufs = ROPEKIT_SOURCE_DIR "/tests/read/gguf/files/";

// The model of make_dumps.py.
void write_llama(const Folder& folder) {
  folder.write("config.json", R"({"model_type": "llama", "head_dim": 8, "num_hidden_layers": 2,
                                  "rope_theta": 500})");
}

std::string first_kind(const Outcome& outcome, const char* list = "faults") {
  INFO(outcome.err << outcome.out);
  const json found = json::parse(outcome.out)[list];
  CHECK(outcome.status == (found.empty() ? 0 : 3));
  return found.empty() ? "none" : found[0]["kind"];
}

}  // namespace

TEST_CASE("overrides reach every command that loads a model") {
  const Folder folder;
  write_llama(folder);
  const json plan = json::parse(
      folder.run("plan . --json --theta 16 --pairing adjacent --scaling linear,factor=4").out);
  CHECK(plan["plans"][0]["inv_freq"] == json::parse("[0.25, 0.125, 0.0625, 0.03125]"));
  CHECK(plan["plans"][0]["pairing"] == "adjacent");
  const auto differs = [&](const std::string& flags) {
    return first_kind(folder.run("diff . . --json " + flags), "differences");
  };
  CHECK(differs("") == "none");
  CHECK(differs("--theta 16") == "frequencies");
  CHECK(differs("--pairing adjacent") == "pairing");
  CHECK(first_kind(folder.run("diff longrope.json longrope.json --json --scaling none"),
                   "differences") == "gain");
}

TEST_CASE("diff compares vision towers, and takes no doubtful config") {
  const Folder folder;
  json config = json::parse(folder.read("vision.json"));
  config["vision_config"]["rope_theta"] = 77;
  folder.write("other.json", config.dump());
  CHECK(folder.run("diff vision.json other.json").out.starts_with("frequencies: the vision tower"));
  config.erase("vision_config");
  folder.write("other.json", config.dump());
  CHECK(folder.run("diff vision.json other.json").status == 3);
  folder.check_fails("diff nope.json listed_axes.json", 1, "--lenient");
}

TEST_CASE("a GGUF file is a model") {
  const Folder folder;
  for (const char* command : {"plan %", "emit %", "table % table --rows 2", "vectors % out",
                              "check % out", "apply % out out", "diff % %"}) {
    std::string line = command;
    while (contains(line, "%")) line.replace(line.find('%'), 1, "'" + ggufs + "llama.gguf'");
    INFO(line);
    CHECK(folder.run(line).status == 0);
  }
  fs::create_directory(folder.path / "model");
  fs::copy(ggufs + "llama.gguf", folder.path / "model");
  CHECK(contains(folder.run("plan model").out, "adjacent"));
}

TEST_CASE("vectors pass check, and expose another model") {
  const Folder folder;
  for (const std::string model : {"longrope.json", "vision.json", "nope.json --layer 1"}) {
    INFO(model);
    REQUIRE(folder.run("vectors " + model + " golden").status == 0);
    const auto fault_under = [&](const char* flags) {
      return first_kind(folder.run("check " + model + " golden --json " + flags));
    };
    CHECK(fault_under("") == "none");
    CHECK(fault_under("--pairing adjacent") == "pairing");
    CHECK(fault_under("--theta 77") == "theta");
  }
  REQUIRE(folder.run("vectors longrope.json golden").status == 0);
  const auto positions = folder.tensor<std::int64_t>("golden", "positions");
  for (const int wanted : {0, 1, 257, 4095, 4096, 131071}) {
    CHECK(std::count(positions.begin(), positions.end(), wanted) == 1);
  }
  CHECK(folder.tensor<std::int64_t>("golden", "positions_short").back() == 4095);
  CHECK(folder.run("check longrope.json golden --theta 77 --svg a.svg").status == 3);
  CHECK(contains(folder.read("a.svg"), "measured"));
  folder.check_fails("vectors nope.json golden --layer 3", 1, "rotates nothing");
}

TEST_CASE("check reads what NumPy writes, in every layout") {
  const Folder folder;
  write_llama(folder);
  fs::copy(dumps, folder.path, fs::copy_options::recursive);
  const std::vector<std::string> inputs = {
      "compressed.npz",
      "bhtd.npz",
      "bthd_float16.npz",
      "flat_float64.npz",
      "fortran.npz",
      "square.npz --layout bhtd",
      "from_7.npz --start 7 --layout thd",
      "loose",
      "loose/q.npy --q-rotated loose/q_rotated.npy --positions loose/positions.npy",
      "named.npz --q before --q-rotated after --positions pos"};
  for (const std::string& input : inputs) {
    INFO(input);
    CHECK(first_kind(folder.run("check . --json " + input)) == "none");
    CHECK(first_kind(folder.run("check . --json --theta 50 " + input)) == "theta");
  }
  CHECK(first_kind(folder.run("check . --json from_7.npz --layout thd")) == "position_offset");
  folder.check_fails("check . square.npz", 1, "give --layout");
  folder.check_fails("check . named.npz --q before --q-rotated after", 1, "give --positions");
  folder.check_fails("check . bhtd.npz --start 1", 1, "--start is for a file without");
  folder.write("cut.npz", folder.read("bhtd.npz").substr(0, 900));
  folder.check_fails("check . cut.npz", 1, "cut.npz");
  std::string flipped = folder.read("bhtd.npz");
  flipped[900] ^= 1;
  folder.write("flipped.npz", flipped);
  folder.check_fails("check . flipped.npz", 1, "checksum is wrong");
  CHECK(contains(folder.run("check . cut.npz", "truncate -s 2G cut.npz && ").err, "under 2 GiB"));
}

TEST_CASE("apply writes the format that it read") {
  const Folder folder;
  write_llama(folder);
  fs::copy(dumps, folder.path, fs::copy_options::recursive);
  REQUIRE(folder.run("apply . loose/q.npy out.npy --positions loose/positions.npy").status == 0);
  const auto values = [&](const char* name) {
    const std::string bytes = folder.read(name).substr(128);
    std::vector<float> all(bytes.size() / sizeof(float));
    std::memcpy(all.data(), bytes.data(), bytes.size());
    return all;
  };
  const std::vector<float> got = values("out.npy");
  const std::vector<float> want = values("loose/q_rotated.npy");
  CHECK(std::equal(got.begin(), got.end(), want.begin(), want.end(),
                   [](float a, float b) { return std::abs(a - b) < 1e-6; }));

  // Turning both tensors once more leaves a right dump, and turning one does not.
  for (const std::string input : {"bhtd.npz", "flat_float64.npz", "fortran.npz"}) {
    REQUIRE(folder.run("apply . " + input + " out.npz").status == 0);
    CHECK(folder.run("check . out.npz").status == 3);
    REQUIRE(folder.run("apply . out.npz out.npz --q q_rotated").status == 0);
    CHECK(folder.run("check . out.npz").status == 0);
  }
}

TEST_CASE("an output has the format that it is named for") {
  const Folder folder;
  for (const char* command :
       {"vectors nope.json a.npz --layer 1", "vectors nope.json a.npz --layer 2",
        "table nope.json b.npz --rows 2 --layer 0", "apply nope.json a.npz c.safetensors --layer 3",
        "apply nope.json c.safetensors d.npz --layer 3"}) {
    INFO(command);
    REQUIRE(folder.run(command).status == 0);
  }
  CHECK((folder.read("a.npz").starts_with("PK") && folder.read("b.npz").starts_with("PK")));
  CHECK(folder.tensor<std::int64_t>("c.safetensors", "positions")[1] == 1);
  CHECK(folder.read("d.npz") == folder.read("a.npz"));
  CHECK(folder.run("check nope.json d.npz").out.starts_with("ok: layer 2"));
  folder.check_fails("vectors longrope.json e.npy", 1, "one array");
}

TEST_CASE("an .npz keeps more members than 16 bits count") {
  const Folder folder;
  float head[] = {1, 0, 0, 0};
  const ropekit::cli::Tensor array{"F32", {1, 1, 4}, {reinterpret_cast<char*>(head), sizeof head}};
  std::map<std::string, ropekit::cli::Tensor> tensors{{"q", array}};
  for (int i = 0; i < 66000; ++i) tensors["a" + std::to_string(i)] = array;
  REQUIRE(ropekit::cli::write_tensors(folder.path / "in.npz", tensors, {{"note", "kept"}}));
  REQUIRE(folder.run("apply longrope.json in.npz out.npz").status == 0);
  ropekit::cli::TensorFile out;
  REQUIRE(out.read(folder.path / "out.npz", ""));
  CHECK(out.tensors().size() == 66001);
  CHECK(out.metadata().at("note") == "kept");
}

TEST_CASE("a ZIP64 archive keeps its arrays and its metadata") {
  ropekit::cli::TensorFile file;
  REQUIRE(file.read(dumps + "zip64.npz", ""));
  CHECK(file.tensors().size() == 3);
  CHECK(file.metadata().at("layer") == "1");
}

TEST_CASE("an .npz whose directory does not match its members is refused") {
  const Folder folder;
  write_llama(folder);
  fs::copy(dumps + "compressed.npz", folder.path);
  const std::string good = folder.read("compressed.npz");
  const auto refuses = [&](std::size_t offset, const std::string& bytes) {
    folder.write("in.npz", std::string(good).replace(offset, bytes.size(), bytes));
    folder.check_fails("apply . in.npz out.npz", 1, "not an .npz archive");
    CHECK(!fs::exists(folder.path / "out.npz"));
  };
  // The count leaves out the last of three members.
  refuses(good.rfind("PK\5\6") + 8, std::string("\2\0\2\0", 4));
  // The last entry is damaged.
  refuses(good.rfind("PK\1\2"), "XX");
  // A member claims 1 GiB.
  refuses(good.rfind("PK\1\2") + 27, "@");
}

TEST_CASE("check exits with 4 if the dump could not have shown a fault") {
  const Folder folder;
  // The dump is right, since apply makes it.
  const auto status_at = [&](const std::string& model, int width, const std::vector<int>& shape,
                             const std::vector<int>& positions) {
    const std::vector<float> q(static_cast<std::size_t>(shape.back() * width), 0.7F);
    folder.write("in", Tensors()
                           .add("q", "F32", {shape.back(), 1, width}, q)
                           .add("q_rotated", "F32", {shape.back(), 1, width}, q)
                           .add("positions", "I32", shape, positions)
                           .bytes());
    REQUIRE(folder.run("apply " + model + " in in --q q_rotated").status == 0);
    const Outcome outcome = folder.run("check " + model + " in --json");
    CHECK(json::parse(outcome.out)["ok"] == (outcome.status == 0));
    return outcome.status;
  };
  write_llama(folder);
  CHECK(status_at(".", 8, {1}, {0}) == 4);
  CHECK(folder.run("check . in").out.starts_with("inconclusive"));
  CHECK(status_at(".", 8, {2}, {0, 9}) == 0);
  CHECK(status_at("nope.json --layer 3", 4, {1}, {0}) == 4);
  const std::string dynamic = ". --scaling dynamic,factor=2,max_position_embeddings=64";
  CHECK(status_at(dynamic, 8, {2}, {1, 9}) == 4);
  CHECK(status_at(dynamic, 8, {2}, {1, 900}) == 0);
  CHECK(status_at("vision.json", 12, {2}, {1, 900}) == 4);
  CHECK(status_at("vision.json", 12, {3, 2}, {1, 900, 1, 400, 1, 70}) == 0);
}

TEST_CASE("check does not pass over a result under a near name") {
  const Folder folder;
  const std::vector<float> head{1, 2, 3, 4};
  const Tensors dump = Tensors()
                           .add("q", "F32", {1, 1, 4}, head)
                           .add("q_rotated", "F32", {1, 1, 4}, head)
                           .add("k", "F32", {1, 1, 4}, head);
  for (const char* name : {"k_rot", "rotated_key", "k_roated", "result"}) {
    folder.write("in", Tensors(dump).add(name, "F32", {1, 1, 4}, head).bytes());
    folder.check_fails("check nope.json in --layer 3 --start 1", 1, name);
  }
  CHECK(folder.run("check nope.json in --layer 3 --start 1 --k none").status == 0);
  folder.write("in", dump.bytes());
  CHECK(contains(folder.run("check nope.json in --layer 3 --start 1").out, "k has no result"));
}

TEST_CASE("check refuses what it cannot judge") {
  const Folder folder;
  const auto refuses = [&](const std::vector<int>& shape, const std::vector<int>& rotated_shape,
                           float value, const char* words) {
    const auto filled = [&](const std::vector<int>& dims) {
      const int count = std::accumulate(dims.begin(), dims.end(), 1, std::multiplies());
      return std::vector<float>(static_cast<std::size_t>(count), value);
    };
    folder.write("in", Tensors()
                           .add("q", "F32", shape, filled(shape))
                           .add("q_rotated", "F32", rotated_shape, filled(rotated_shape))
                           .bytes());
    folder.check_fails("check longrope.json in --layout thd", 1, words);
  };
  refuses({2, 1, 4}, {2, 1, 4}, std::nanf(""), "NaN");
  refuses({0, 1, 4}, {0, 1, 4}, 1, "empty");
  refuses({2, 1, 4}, {2, 3, 4}, 1, "but q_rotated is");
  refuses({2, 1, 6}, {2, 1, 6}, 1, "heads of 4 dims");
}
