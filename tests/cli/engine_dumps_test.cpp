// The files that engines really save: any integers for positions, a cache's keys, and pickles.
#include <algorithm>
#include <numeric>

#include "folder.hpp"
#include "tensor_file.hpp"

using namespace cli;

namespace {

// A Llama with heads of 8 dims and a theta of 500.
void write_model(const Folder& folder, const json& more = json::object()) {
  json config = {{"model_type", "llama"},    {"head_dim", 8},     {"num_hidden_layers", 1},
                 {"num_attention_heads", 4}, {"rope_theta", 500}, {"hidden_size", 32}};
  config.update(more);
  folder.write("config.json", config.dump());
}

using Sequences = std::vector<std::vector<int>>;

// Adds `name` and its rotation as [batch, heads, tokens, 8].
Tensors& add_rotated(Tensors& tensors, const std::string& name, int heads, const Sequences& batch,
                     double theta = 500) {
  std::vector<float> before;
  std::vector<float> after;
  for (const std::vector<int>& positions : batch) {
    for (std::size_t row = 0; row < static_cast<std::size_t>(heads) * positions.size(); ++row) {
      const std::size_t first = before.size();
      for (std::size_t i = first; i < first + 8; ++i) {
        before.push_back(static_cast<float>(std::sin(static_cast<double>(i * i + 1))));
      }
      after.resize(before.size());
      for (std::size_t i = first; i < first + 4; ++i) {
        const double angle =
            positions[row % positions.size()] / std::pow(theta, static_cast<double>(i - first) / 4);
        after[i] =
            static_cast<float>(before[i] * std::cos(angle) - before[i + 4] * std::sin(angle));
        after[i + 4] =
            static_cast<float>(before[i] * std::sin(angle) + before[i + 4] * std::cos(angle));
      }
    }
  }
  const std::vector<int> shape{static_cast<int>(batch.size()), heads,
                               static_cast<int>(batch[0].size()), 8};
  return tensors.add(name.c_str(), "F32", shape, before)
      .add((name + "_rotated").c_str(), "F32", shape, after);
}

Tensors q_and_k(const Sequences& queries, const Sequences& keys, int key_heads = 4) {
  Tensors tensors;
  return add_rotated(add_rotated(tensors, "q", 4, queries), "k", key_heads, keys);
}

Tensors with_positions(Tensors tensors, const char* name, const Sequences& batch) {
  std::vector<int> all;
  for (const std::vector<int>& positions : batch) {
    all.insert(all.end(), positions.begin(), positions.end());
  }
  return tensors.add(name, "I32",
                     {static_cast<int>(batch.size()), static_cast<int>(batch[0].size())}, all);
}

std::vector<int> counted(int first, int end) {
  std::vector<int> positions(static_cast<std::size_t>(end - first));
  std::iota(positions.begin(), positions.end(), first);
  return positions;
}

Outcome check_of(const Folder& folder, const Tensors& tensors, const std::string& flags = "") {
  folder.write("in", tensors.bytes());
  return folder.run("check . in " + flags);
}

}  // namespace

TEST_CASE("positions may have any type of integers") {
  const Folder folder;
  write_model(folder);
  const auto passes = [&]<class T>(const char* dtype, T far) {
    INFO(dtype);
    Tensors dump;
    add_rotated(dump, "q", 4, {{0, 1, static_cast<int>(far)}});
    REQUIRE(check_of(folder, dump.add("positions", dtype, {3}, std::vector<T>{0, 1, far})).status ==
            0);
    REQUIRE(folder.run("apply . in out.npz").status == 0);
    CHECK(folder.run("check . out.npz --q q_rotated --q-rotated q").status == 3);
    REQUIRE(folder.run("apply . out.npz out.npz --q q_rotated").status == 0);
    CHECK(folder.run("check . out.npz").status == 0);
  };
  passes("I8", std::int8_t{-100});
  passes("U8", std::uint8_t{200});
  passes("I16", std::int16_t{-3000});
  passes("U16", std::uint16_t{40000});
  passes("U32", std::uint32_t{70000});
  passes("U64", std::uint64_t{70000});

  Tensors dump;
  add_rotated(dump, "q", 4, {{0}}).add("positions", "U64", {1}, std::vector{UINT64_MAX});
  folder.write("in", dump.bytes());
  folder.check_fails("check . in", 1, "position 1.84467440737e+19 is outside");
  folder.check_fails("apply . in out", 1, "is outside");
}

TEST_CASE("a Q that is shorter than K is the last tokens of each sequence") {
  const Folder folder;
  const Sequences keys{counted(0, 9), counted(30, 39)};
  for (const int key_heads : {4, 2, 1}) {
    write_model(folder, {{"num_key_value_heads", key_heads}});
    for (const int count : {1, 2, 4}) {
      INFO(key_heads << " heads of K, " << count << " tokens of Q");
      const Sequences queries{counted(9 - count, 9), counted(39 - count, 39)};
      const Tensors right = q_and_k(queries, keys, key_heads);
      const Outcome outcome = check_of(folder, with_positions(right, "positions", keys));
      CHECK(outcome.status == 0);
      CHECK(contains(outcome.out, "q is taken to be the last " + std::to_string(count) + " of"));
      CHECK(check_of(folder, q_and_k({queries[0]}, {keys[0]}, key_heads)).status == 0);
      const Tensors placed = with_positions(right, "k_positions", keys);
      CHECK(check_of(folder, with_positions(placed, "q_positions", queries)).status == 0);
      CHECK(check_of(folder, with_positions(placed, "positions", queries)).status == 0);

      const Outcome unplaced = check_of(folder, with_positions(right, "positions", queries));
      CHECK(unplaced.status == 1);
      CHECK(contains(unplaced.err, "save k_positions"));
      CHECK(folder.run("check . in --k none --layout bhtd").status == 0);
      CHECK(contains(check_of(folder, right, "--start 8").err, "--start does not say"));
    }
  }
  const Outcome dropped_offset = check_of(folder, q_and_k({counted(0, 3)}, {keys[0]}, 1));
  CHECK(dropped_offset.status == 3);
  CHECK(contains(dropped_offset.out, "k is right"));
  CHECK(check_of(folder, q_and_k({keys[0]}, {counted(0, 3)}, 1), "--layout bhtd").status == 1);
}

TEST_CASE("check does not guess which keys are the newest, or which plan a cache has") {
  const Folder folder;
  write_model(folder);
  const Sequences packed{{0, 1, 2, 0, 1, 2, 3, 4}};
  const Tensors dump = with_positions(q_and_k({{2, 4}}, packed), "positions", packed);
  CHECK(contains(check_of(folder, dump).err, "step back"));

  // At 17 tokens this scheme multiplies theta by (2 x 17 / 16 - 1)^(8 / 6). The keys before the
  // last keep the theta that they were cached with.
  write_model(folder, {{"max_position_embeddings", 16},
                       {"rope_scaling", {{"rope_type", "dynamic"}, {"factor", 2}}}});
  const double theta = 500 * std::pow(1.125, 8.0 / 6);
  Tensors fresh;
  Tensors stale;
  add_rotated(add_rotated(fresh, "q", 4, {{16}}, theta), "k", 4, {counted(0, 17)}, theta);
  add_rotated(add_rotated(stale, "q", 4, {{16}}, theta), "k", 4, {counted(0, 17)});
  CHECK(check_of(folder, stale).status == 3);
  constexpr std::size_t head = 8 * sizeof(float);
  for (std::size_t i = 0; i < 4; ++i) {
    const std::size_t last_key = stale.data.size() - (17 * i + 1) * head;
    stale.data.replace(last_key, head, fresh.data, last_key, head);
  }
  const Outcome outcome = check_of(folder, stale);
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.out, "only the last 1 of the 17 tokens of k"));
  CHECK(check_of(folder, stale, "--seq-len 17").status == 3);
}

TEST_CASE("heads are told from tokens by a family's default, or by the file's metadata") {
  const Folder folder;
  folder.write("config.json", R"({"model_type": "llama", "head_dim": 8, "num_hidden_layers": 1,
                                  "rope_theta": 500})");
  Tensors dump;
  add_rotated(add_rotated(dump, "q", 32, {counted(0, 5)}), "k", 32, {counted(0, 5)});
  CHECK(check_of(folder, dump).status == 0);

  write_model(folder);
  Tensors square = q_and_k({counted(0, 4)}, {counted(0, 4)});
  CHECK(contains(check_of(folder, square).err, "give --layout"));
  square.header["__metadata__"]["layout"] = "bhtd";
  CHECK(check_of(folder, square).status == 0);
  CHECK(check_of(folder, square, "--layout bthd").status == 3);
}

TEST_CASE("a file of torch.save is named as such, whatever it is called") {
  using namespace std::string_literals;
  const Folder folder;
  write_model(folder);
  // These are the first bytes of what PyTorch 2.10 writes.
  const std::pair<std::string, const char*> files[] = {
      {"PK\3\4\0\0\10\10"s + std::string(18, '\0') + "\12\0\30\0a/data.pklFB"s, "ZIP archive"},
      {"\x80\2\x8a\nl\xfc\x9c\x46\xf9 j\xa8P\x19."s, "a pickle"},
      {"\x80\4\x95\r\0\0\0\0\0\0\0\x8a\nl\xfc\x9c\x46"s, "a pickle"}};
  folder.write("in", q_and_k({{0, 1}}, {{0, 1}}).bytes());
  for (const auto& [bytes, words] : files) {
    for (const std::string name : {"dump.pt", "dump.safetensors", "dump.npy"}) {
      folder.write(name, bytes);
      folder.check_fails("check . " + name, 1, words);
      folder.check_fails("apply . " + name + " out", 1, "safetensors.torch.save_file");
    }
    folder.check_fails("check . in --positions dump.npy", 1, "torch.save");
  }
  // A header of 640 bytes begins as a pickle does.
  const Tensors dump = q_and_k({{0, 1}}, {{0, 1}});
  std::string header = dump.header.dump();
  header.resize(640, ' ');
  folder.write("in", framed(header, dump.data));
  CHECK(folder.run("check . in").status == 0);
}

TEST_CASE("a file that holds no tensors is shown for what it is") {
  const Folder folder;
  write_model(folder);
  folder.write("in", q_and_k({{0, 1}}, {{0, 1}}).bytes());
  const std::pair<const char*, const char*> files[] = {
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"<!doctype html>\n<html></html>", "begins with `<!doctype html>"},
      {R"({"q": [[[0.5, 0.25]]]})", R"(begins with `{"q": [[[0.5)"},
      {"tensor([[0.5, 0.25]])", "begins with `tensor("}};
  for (const auto& [bytes, words] : files) {
    folder.write("dump.npy", bytes);
    folder.check_fails("check . dump.npy", 1, words);
    folder.check_fails("check . in --positions dump.npy", 1, words);
    CHECK(contains(folder.run("apply . - out", "cat dump.npy | ").err, words));
  }
}

TEST_CASE("an array of objects or of big-endian numbers is named as such") {
  const Folder folder;
  write_model(folder);
  for (const auto& [type, words] : {std::pair{"|O", "Python objects"}, {">f4", "big-endian"}}) {
    const std::string header =
        std::string("{'descr': '") + type + "', 'fortran_order': False, 'shape': ()}";
    folder.write("q.npy", std::string("\x93NUMPY\1") + '\0' + static_cast<char>(header.size()) +
                              '\0' + header);
    folder.check_fails("apply . q.npy out", 1, words);
  }
}

TEST_CASE("a folder of arrays may have been copied from a Mac") {
  const Folder folder;
  fs::copy(ROPEKIT_SOURCE_DIR "/tests/cli/dumps/loose", folder.path / "dump");
  ropekit::cli::TensorFile clean;
  REQUIRE(clean.read(folder.path / "dump", ""));
  folder.write("dump/._q.npy", std::string("\0\5\26\7\0\2\0\0Mac OS X", 16));
  ropekit::cli::TensorFile copied;
  REQUIRE(copied.read(folder.path / "dump", ""));
  CHECK(copied.tensors().size() == 3);
  CHECK(std::ranges::equal(copied.find("q")->bytes, clean.find("q")->bytes));
}

TEST_CASE("a zipped folder is not taken for an .npz") {
  const Folder folder;
  write_model(folder);
  const auto zip = ropekit::numpy::write_npz({.members = {{"dump/", ""}}});
  REQUIRE(zip);
  folder.write("dump.zip", *zip);
  folder.check_fails("apply . dump.zip out", 1, "unzip it");
}
