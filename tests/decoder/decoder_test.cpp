#include <atomic>
#include <fstream>
#include <sstream>
#include <thread>

#include "recording.hpp"
#include "support/checks.hpp"
#include "support/scratch.hpp"

namespace decoder {
namespace {

namespace fs = std::filesystem;
const fs::path checkpoints = ROPEKIT_SOURCE_DIR "/tests/decoder/checkpoints";
constexpr float score_tolerance = 1e-5F;

#define SCALED                                                                            \
  "llama-llama3", "qwen3-linear", "qwen3-llama3", "qwen3_moe-linear", "qwen3_moe-llama3", \
      "deepseek_v3-yarn", "hunyuan_v1_dense", "ministral3"
#define SPLITTABLE SCALED, "qwen3", "qwen3_moe", "qwen3_vl", "llama4_text"
#define ANY_CHECKPOINT GENERATE(as<std::string>{}, SPLITTABLE, "olmo2")

Forward whole_model(const Recording& r, const BlockOptions& options = {},
                    const Hook& hook = add_deepstack) {
  auto model = std::make_shared<Decoder>(*Decoder::make(r.checkpoint, options));
  return [=](Step& step) { return model->forward(step, hook); };
}

Matrix logits_of(const Forward& forward, const Request& request, Index count) {
  std::vector<Request> batch{request};
  return generate(forward, batch, count)->front();
}

// Of the first token alone, so that a mistake must show before the tokens part ways.
float first_error(const Recording& r, const Forward& forward) {
  return distance(logits_of(forward, r.request, 1), r.logits.topRows(1));
}

TEST_CASE("logits and tokens are those of transformers, fused or not") {
  const std::string name = ANY_CHECKPOINT;
  const Recording r(checkpoints / name);
  const float fused = r.error_of(whole_model(r));
  std::printf("%s: logits within %.1e\n", name.c_str(), static_cast<double>(fused));
  CHECK(fused <= logit_tolerance);
  CHECK(r.error_of(whole_model(r, {.fused = false})) <= logit_tolerance);
  if (r.checkpoint.sizes.latent != 0)
    return;  // its norm is always fused, which needs exact numerics
  const Recording parity(checkpoints / name, {.numerics = ropekit::Numerics::transformers});
  CHECK(parity.error_of(whole_model(parity, {.fused = false})) <= logit_tolerance);
}

// The rest of these models' blocks is not the decoder's, so each layer gets transformers' input.
TEST_CASE("attention scores are those of transformers in each layer, fused or not") {
  const std::string name = GENERATE("gemma2", "gemma3_text", "granite");
  const bool fused = GENERATE(true, false);
  const Checkpoint checkpoint = *Checkpoint::load(checkpoints / name);
  const auto file = *ropekit::safetensors::File::read(checkpoints / name / "expected.safetensors");
  for (int layer = 0; layer < checkpoint.rope.layer_count(); ++layer) {
    const Matrix input = matrix_in(file, "input" + std::to_string(layer));
    const Matrix expected = matrix_in(file, "scores" + std::to_string(layer));
    const Index length = input.rows();
    SelfAttention attention =
        *SelfAttention::make(checkpoint, layer, *checkpoint.rope.layer(layer), {.fused = fused});
    Matrix scores = Matrix::Zero(length, expected.cols());
    std::vector<Request> batch(1);
    Index begin = 0;
    for (const Index end : {length - 2, length - 1, length}) {  // A prompt, then single tokens.
      batch[0].tokens.resize(static_cast<std::size_t>(end));
      Step step = *Step::make(batch, {begin}, length);
      const Matrix q = *attention.project(step, input.middleRows(begin, end - begin));
      for (Index head = 0; head < expected.cols() / length; ++head) {
        scores.block(begin, head * length, end - begin, end) =
            attention.scores(step, step.spans[0], q, head);
      }
      begin = end;
    }
    const float error = distance(scores, expected);
    if (fused) {
      std::printf("%s, layer %d: scores within %.1e\n", name.c_str(), layer,
                  static_cast<double>(error));
    }
    CHECK(error <= score_tolerance);
  }
}

TEST_CASE("a model that needs more outside its attention is refused") {
  CHECK_REFUSED(invalid_argument, "hidden_activation is \"gelu_pytorch_tanh\"",
                Decoder::make(*Checkpoint::load(checkpoints / "gemma3_text")));
  CHECK_REFUSED(invalid_argument, "residual_multiplier is 0.5",
                Decoder::make(*Checkpoint::load(checkpoints / "granite")));
  Checkpoint gemma = *Checkpoint::load(checkpoints / "gemma3_text");
  gemma.outside_attention = {};  // Its tensors give it away too.
  CHECK_REFUSED(invalid_argument, "no use for model.layers.0.post_feedforward_layernorm.weight",
                Decoder::make(gemma));
}

TEST_CASE("a layer refuses the rotation of another") {
  const Checkpoint checkpoint =
      *Checkpoint::load(checkpoints / GENERATE("gemma3_text", "llama4_text"));
  const int layer = GENERATE(0, 1);
  SelfAttention attention =
      *SelfAttention::make(checkpoint, layer, *checkpoint.rope.layer(1 - layer));
  const std::vector<Request> batch{{.tokens = {9, 20}}};
  Step step = *Step::make(batch, {0}, 2);
  CHECK_REFUSED(invalid_argument, "not that of the layer",
                attention.project(step, Matrix::Ones(2, checkpoint.sizes.hidden)));
}

TEST_CASE("an fp8 cache gives the logits of transformers with such a cache") {
  const Recording r(checkpoints / "qwen3-llama3", {}, "expected_fp8.safetensors");
  const float scale = r.matrix("fp8_scale")(0, 0);
  CHECK(r.error_of(whole_model(r, {.fp8_scale = scale})) <= logit_tolerance);
  CHECK(first_error(r, whole_model(r)) > 100 * logit_tolerance);
}

TEST_CASE("a scaled model fails without its scaling") {
  const Recording r(checkpoints / GENERATE(as<std::string>{}, SCALED),
                    {.scaling = ropekit::Unscaled{}});
  CHECK(first_error(r, whole_model(r)) > 100 * logit_tolerance);
}

TEST_CASE("an image needs its axes, its delta and each DeepStack level at its own layer") {
  Recording r(checkpoints / "qwen3_vl");
  const Request right = r.request;
  CHECK(first_error(r, whole_model(r, {}, nullptr)) > 100 * logit_tolerance);
  const Hook one_late = [](int layer, const Step& step, Matrix& hidden) {
    return layer == 0 ? Status{} : add_deepstack(layer - 1, step, hidden);
  };
  CHECK(first_error(r, whole_model(r, {}, one_late)) > 100 * logit_tolerance);

  std::vector<std::int32_t>& ids = r.request.positions.ids;
  for (std::size_t i = right.tokens.size(); i < ids.size(); ++i)
    ids[i] = ids[i - right.tokens.size()];
  CHECK(first_error(r, whole_model(r)) > 100 * logit_tolerance);
  r.request = right;
  r.request.positions.next_position = std::ssize(right.tokens);
  CHECK(r.error_of(whole_model(r)) > 100 * logit_tolerance);
}

TEST_CASE("the hook after the last block comes before the final norm") {
  const Recording r(checkpoints / "qwen3");
  const int last = r.checkpoint.rope.layer_count() - 1;
  const Hook doubled = [&](int layer, const Step&, Matrix& hidden) {
    if (layer == last) hidden *= -2;  // of which the norm keeps only the sign
    return Status{};
  };
  CHECK(distance(logits_of(whole_model(r, {}, doubled), r.request, 1), -r.logits.topRows(1)) <=
        logit_tolerance);
}

TEST_CASE("cached decode equals a fresh pass over all the tokens") {
  const Recording r(checkpoints / ANY_CHECKPOINT);
  const Matrix cached = logits_of(whole_model(r), r.request, r.logits.rows());
  Request longer = r.request;
  longer.tokens.assign(r.tokens.begin(), r.tokens.end() - 1);
  if (r.checkpoint.rope.multimodal) {  // positions from the whole text, and not from the delta
    const std::vector<std::int32_t> size = r.integers("grid");
    const auto before = static_cast<std::int64_t>(longer.positions.image_tokens.front());
    const auto after = std::ssize(longer.tokens) - longer.positions.image_tokens.back() - 1;
    const ropekit::Segment segments[] = {ropekit::Segment::text(before),
                                         ropekit::Segment::image({size[0], size[1], size[2]}),
                                         ropekit::Segment::text(after)};
    longer.positions = *ropekit::prompt_positions(*r.checkpoint.rope.multimodal, segments);
  }
  CHECK(distance(logits_of(whole_model(r), longer, 1), cached.bottomRows(1)) <= logit_tolerance);
}

TEST_CASE("with no image and no hook, Qwen3-VL has the bits of the plain path") {
  Recording r(checkpoints / "qwen3_vl");
  Request text{.tokens = {9, 20, 31, 42, 53, 8, 8}};
  text.positions =
      *ropekit::prompt_positions(*r.checkpoint.rope.multimodal, {.input_ids = text.tokens});
  const Matrix multimodal = logits_of(whole_model(r), text, 4);
  ropekit::Spec spec = r.checkpoint.rope.specs().front();
  spec.axes = ropekit::OneAxis{};
  static_cast<ropekit::ModelPlans&>(r.checkpoint.rope) =
      *ropekit::ModelPlans::make({spec}, r.checkpoint.rope.layers());
  std::vector<ropekit::Attention> layers = *r.checkpoint.rope.attentions;
  for (ropekit::Attention& layer : layers) layer.plan_origin = 0;  // They must take that plan.
  r.checkpoint.rope.attentions = layers;
  CHECK((logits_of(whole_model(r, {}, nullptr), {.tokens = text.tokens}, 4) == multimodal));
}

TEST_CASE("blocks that are built directly keep the plan") {
  const Recording r(checkpoints / ANY_CHECKPOINT);
  const Decoder ends = *Decoder::make(r.checkpoint);
  std::vector<Block> blocks;
  blocks.reserve(r.checkpoint.rope.layers().size());
  for (int layer = 0; layer < r.checkpoint.rope.layer_count(); ++layer) {
    blocks.push_back(*Block::make(r.checkpoint, layer, *r.checkpoint.rope.layer(layer)));
  }
  CHECK(r.error_of([&](Step& step) {
    Matrix hidden = *ends.embed(step);
    int layer = 0;
    for (Block& block : blocks) {
      block.forward(step, hidden).value();
      add_deepstack(layer++, step, hidden).value();
    }
    return ends.logits(step, hidden);
  }) <= logit_tolerance);
}

TEST_CASE("a batch of unequal lengths matches each request alone") {
  const Recording r(checkpoints / ANY_CHECKPOINT);
  const std::vector<Request> requests{{.tokens = {11, 12, 13}}, r.request, {.tokens = {30}}};
  std::vector<Request> batch = requests;
  const auto together = *generate(whole_model(r), batch, r.logits.rows());
  CHECK(batch[1].tokens == r.tokens);
  for (std::size_t i = 0; i < batch.size(); ++i) {
    CHECK(distance(together[i], logits_of(whole_model(r), requests[i], r.logits.rows())) <=
          logit_tolerance);
  }
}

TEST_CASE("two pipeline stages have the bits of the single run") {
  const Recording r(checkpoints / ANY_CHECKPOINT);
  Decoder first = *Decoder::make(r.checkpoint, {}, 0, 1);
  Decoder second = *Decoder::make(r.checkpoint, {}, 1);
  CHECK(first.fingerprint() == second.fingerprint());
  const Forward pipeline = [&](Step& step) {
    Matrix hidden = *first.embed(step);
    first.run_blocks(step, hidden).value();
    second.run_blocks(step, hidden).value();
    return second.logits(step, hidden);
  };
  CHECK((logits_of(pipeline, r.request, 5) == logits_of(whole_model(r), r.request, 5)));
}

TEST_CASE("two tensor-parallel ranks match the single run", "[threads]") {
  const Recording r(checkpoints / GENERATE(as<std::string>{}, SPLITTABLE));
  // Not std::barrier: libc++ has it compiled, where the thread sanitizer cannot see it.
  std::atomic<int> arrivals = 0;
  const auto wait_for_both = [&] {
    const int round = arrivals++ / 2;
    while (arrivals / 2 == round) std::this_thread::yield();
  };
  Matrix parts[2];
  float errors[2] = {HUGE_VALF, HUGE_VALF};
  const auto run = [&](Index rank) {
    const auto sum = [&](Matrix& part) {
      parts[rank] = part;
      wait_for_both();
      part = parts[0] + parts[1];
      wait_for_both();
    };
    errors[rank] = r.error_of(whole_model(r, {.rank = rank, .ranks = 2, .sum_over_ranks = sum}));
  };
  std::thread other(run, 1);
  run(0);
  other.join();
  CHECK(errors[0] <= logit_tolerance);
  CHECK(errors[1] <= logit_tolerance);
}

TEST_CASE("a norm over the whole projection is not split between ranks") {
  CHECK_REFUSED(invalid_argument, "normed over all their heads",
                Decoder::make(*Checkpoint::load(checkpoints / "olmo2"), {.ranks = 2}));
}

// A copy of a checkpoint to spoil.
struct CheckpointCopy : test::Scratch {
  CheckpointCopy() { fs::copy(checkpoints / "qwen3-linear", path); }

  void replace_in_config(const std::string& from, const std::string& to) const {
    std::ostringstream read;
    read << std::ifstream(path / "config.json").rdbuf();
    std::string text = read.str();
    std::ofstream(path / "config.json") << text.replace(text.find(from), from.size(), to);
  }
};

TEST_CASE_METHOD(CheckpointCopy, "an unsupported scheme warns once for a whole model") {
  replace_in_config("\"linear\"", "\"quadratic\"");
  CHECK_REFUSED(unsupported, "quadratic", Checkpoint::load(path));
  int warnings = 0;
  const ropekit::LoadOptions lenient{.policy = ropekit::Policy::lenient,
                                     .on_warning = [&](std::string_view) { ++warnings; }};
  for (const int layer : {0, 1, 2}) {  // each stage loads the checkpoint for itself
    REQUIRE_OK(Decoder::make(*Checkpoint::load(path, lenient), {}, layer, layer + 1));
  }
  const Recording fallen_back(path, lenient);
  CHECK(warnings == 1);
  CHECK(Recording(checkpoints / "qwen3").error_of(whole_model(fallen_back)) <= logit_tolerance);
}

TEST_CASE_METHOD(CheckpointCopy, "mismatched and truncated weights are refused") {
  replace_in_config("\"intermediate_size\": 48", "\"intermediate_size\": 50");
  CHECK_REFUSED(invalid_argument,
                "gate_proj.weight has shape [48, 32]; the config implies [50, 32]",
                Decoder::make(*Checkpoint::load(path)));
  fs::resize_file(path / "model.safetensors", fs::file_size(path / "model.safetensors") - 1);
  CHECK_REFUSED(io, "truncated", Checkpoint::load(path));
}

}  // namespace
}  // namespace decoder
