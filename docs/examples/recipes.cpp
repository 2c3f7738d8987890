// The examples of docs/recipes.md. Each `.value()` stands for an engine's own error handling.
#include <omp.h>

#include <algorithm>
#include <cmath>
#include <ropekit/eigen.hpp>
#include <ropekit/ropekit.hpp>
#include <vector>

using ropekit::Positions;

namespace {

constexpr ropekit::Spec spec{.head_dim = 64, .theta = 1e6, .pairing = ropekit::Pairing::half};
constexpr ropekit::Plan plan = ropekit::make_plan(spec).value();

// Each example starts from heads of ones. The first pair rotates by one radian a position.
struct Step {
  std::vector<float> q_data = std::vector<float>(1024, 1);
  std::vector<float> k_data = std::vector<float>(512, 1);
  ropekit::View<float> q = ropekit::thd(q_data.data(), 4, 4, 64);
  ropekit::View<float> k = ropekit::thd(k_data.data(), 4, 2, 64);

  bool last_key_is_at(int position, double scale = 1) const {
    return std::abs(k_data[384] - scale * (std::cos(position) - std::sin(position))) < 1e-5;
  }

  bool batched_decode() {
    const int cache_lengths[] = {17, 4096, 3, 250};
    ropekit::apply(plan, Positions::offsets(cache_lengths), ropekit::bthd(q.data, 4, 1, 4, 64),
                   ropekit::bthd(k.data, 4, 1, 2, 64))
        .value();
    return last_key_is_at(250);
  }

  bool ragged_prefill() {
    const int cumulative_lengths[] = {0, 1, 4};  // one token of a sequence, three of another
    const int already_cached[] = {0, 512};
    ropekit::apply(plan, Positions::packed(cumulative_lengths, already_cached), q, k).value();
    return last_key_is_at(514);
  }

  bool once_per_step() {
    std::vector<float> storage(4 * ropekit::rotation_floats_per_token(plan));
    const auto rotation = ropekit::make_rotation(plan, Positions::start(7), 1, 4, storage).value();
    ropekit::apply(rotation, q, k).value();  // in each layer
    return last_key_is_at(10);
  }

  bool image_prompt() {
    const ropekit::MultimodalRules rules{.video_time = ropekit::VideoTime::separate_frames,
                                         .image_token_id = 151655};
    const ropekit::Plan mrope = ropekit::make_plan({.head_dim = 64,
                                                    .theta = 5e6,
                                                    .pairing = ropekit::Pairing::half,
                                                    .axes = ropekit::Interleaved{12, 10, 10}})
                                    .value();
    const int input_ids[] = {151655, 151655, 151655, 151655};  // the tokens of one image
    const ropekit::Grid grids[] = {{.frames = 1, .height = 4, .width = 4}};
    const ropekit::Prompt prompt{.input_ids = input_ids, .image_grid_thw = grids};
    const auto request = ropekit::prompt_positions(rules, prompt).value();
    ropekit::apply(mrope, Positions::axes(request.ids, 3), q, k).value();

    // The four tokens took two positions, so the first generated token lies at 2.
    const std::int64_t next = ropekit::decode_position(request, /*generated=*/0).value();
    return next == 2 && last_key_is_at(0);
  }

  bool vision_tower() {
    const ropekit::Spec vision{
        .head_dim = 64, .theta = 1e4, .pairing = ropekit::Pairing::half, .axes = ropekit::Axial{}};
    const ropekit::Grid images[] = {{.frames = 1, .height = 2, .width = 2}};
    const auto patches = ropekit::patch_positions(images, /*spatial_merge_size=*/2).value();
    ropekit::apply(ropekit::make_plan(vision).value(), Positions::axes(patches, 2), q, k).value();
    return last_key_is_at(1);
  }

  bool fused_norm() {
    const std::vector<float> weight(64, 0.5F);
    const ropekit::RmsNorm norm{.weight = weight.data(), .size = 64, .epsilon = 1e-6F};
    ropekit::apply(plan, Positions::start(0), normed(q, norm), normed(k, norm)).value();
    return last_key_is_at(3, 0.5);
  }

  bool whole_layer() {
    const ropekit::Norm norm{ropekit::Norm::Kind::rms, 1e-6, ropekit::Norm::Weights::shared};
    const ropekit::Attention attention{.kind = ropekit::LayerKind::full,
                                       .query_heads = 4,
                                       .key_heads = 2,
                                       .head_dim = 64,
                                       .query_norm = norm,
                                       .key_norm = norm};
    const std::vector<float> q_weights(64, 2);
    const std::vector<float> k_weights(64, 0.5F);

    ropekit::apply(plan, Positions::start(0), as_query(q, attention, q_weights),
                   as_key(k, attention, k_weights))
        .value();
    return last_key_is_at(3, 0.5);
  }

  bool paged_cache() {
    const std::int64_t pages = 8;
    std::vector<ropekit::Float16> memory(pages * 16 * 2 * 64);
    const auto cache = ropekit::bthd(memory.data(), pages, /*page size*/ 16, 2, 64);
    const int slots[] = {47, 96, 97, -1};  // the last token is padding
    ropekit::apply(plan, Positions::start(0), q, into(k, cache, slots)).value();
    return memory[47UL * 128].bits == 0x3c00 && last_key_is_at(0);
  }

  bool padding() {
    std::vector<float> memory(8UL * 16 * 2 * 64);
    const auto cache = ropekit::bthd(memory.data(), 8, 16, 2, 64);

    const int sglang_slots[] = {47, 96, 0, 0};
    ropekit::apply(plan, Positions::start(0), q,
                   into(k, cache, sglang_slots, ropekit::ReservedSlot{0}))
        .value();

    const int vllm_slots[] = {47, 96};
    ropekit::apply(plan, Positions::start(0), q, into(k, cache, vllm_slots)).value();

    const int cumulative_lengths[] = {0, 2};
    const int stale_slots[] = {47, 96, 47, 5};
    ropekit::apply(plan, Positions::packed(cumulative_lengths), q, into(k, cache, stale_slots))
        .value();
    return memory[47UL * 128] == 1 && std::count(memory.begin(), memory.end(), 0) == 126L * 128;
  }

  bool joined_cache() {
    const std::int64_t pages = 8;
    std::vector<float> memory(pages * 2 * 16 * 128);
    std::vector<float> v_data(512, 3);
    const auto v = ropekit::thd(v_data.data(), 4, 2, 64);
    const int slots[] = {47, 96, 97, -1};

    const auto cache = ropekit::bhtd(memory.data(), pages, 2, /*page size*/ 16, /*K and V*/ 128);
    ropekit::apply(plan, Positions::start(0), q, into(k, head_slice(cache, 0, 64), slots),
                   into(unrotated(v), head_slice(cache, 64, 64), slots))
        .value();
    const std::size_t row = ((6UL * 2 + 1) * 16 + 1) * 128;  // the second head of slot 97
    return std::abs(memory[row] - (std::cos(2.0) - std::sin(2.0))) < 1e-6 && memory[row + 64] == 3;
  }

  bool whole_step() {
    const std::vector<ropekit::BFloat16> weight(64, {0x3f80});
    const auto v = k;
    std::vector<ropekit::Float8E4M3> key_memory(8UL * 16 * 2 * 64);
    std::vector<std::int8_t> value_memory(key_memory.size());
    std::vector<float> scale_memory(8UL * 16 * 2);
    const int slots[] = {47, 96, 97, -1};

    const ropekit::RmsNormOf<ropekit::BFloat16> norm{weight.data(), 64, 1e-6F};
    const auto keys = scaled(ropekit::bthd(key_memory.data(), 8, 16, 2, 64), /*scale=*/0.5F);
    const auto values = scaled(ropekit::bthd(value_memory.data(), 8, 16, 2, 64),
                               ropekit::bthd(scale_memory.data(), 8, 16, 2, 1));
    ropekit::apply(plan, Positions::start(0), normed(q, norm), into(normed(k, norm), keys, slots),
                   into(unrotated(v), values, slots))
        .value();
    return key_memory[47UL * 128].bits == 0x40 && value_memory[47UL * 128] == 127;
  }

  bool plan_for_each_sequence() {
    const ropekit::Plan plans[] = {plan, ropekit::inverse(plan).value()};
    const int cumulative_lengths[] = {0, 1, 4};

    const int plan_indices[] = {0, 1};  // one for each sequence
    ropekit::apply({plans, plan_indices, Positions::packed(cumulative_lengths)}, q, k).value();
    return last_key_is_at(-2);
  }

  bool outgrown_plan() {
    const ropekit::Spec ntk{64, 1e6, ropekit::Pairing::half, ropekit::DynamicNtk{2, 4096}};
    const auto model = ropekit::ModelPlans::make({ntk}, {0}).value();
    ropekit::apply(model.plan(0).value(), Positions::start(0), k).value();

    const auto move = ropekit::transition(model.plan(0).value(), model.plan(0, 8192).value());
    ropekit::apply(move.value(), Positions::start(0), k).value();  // each key at its own position
    return last_key_is_at(3);
  }

  bool shift_and_undo() {
    ropekit::apply(plan, Positions::start(1000), k).value();
    ropekit::shift(plan, -400, k).value();  // the keys now start at 600

    const ropekit::Plan undo = ropekit::inverse(plan).value();
    ropekit::apply(undo, Positions::start(600), k).value();  // and now are as they began
    return last_key_is_at(0);
  }

  bool threads() {
    const auto call = ropekit::prepare({plan, Positions::start(0)}, q, k).value();
#pragma omp parallel num_threads(3)
    call.run({omp_get_thread_num(), omp_get_num_threads()}).value();
    return last_key_is_at(3);
  }

  bool shards() {
    const auto model = ropekit::ModelPlans::make({spec}, std::vector<int>(32, 0)).value();
    const std::uint64_t from_other_rank = ropekit::fingerprint(model);

    const auto stage = model.stage(16, 32).value();
    if (ropekit::fingerprint(stage) != from_other_rank) return false;
    ropekit::apply(stage.plan(20).value(), Positions::start(0), q, k).value();
    return last_key_is_at(3);
  }

  bool tables() {
    std::vector<float> cos_sin_cache(std::size_t{4096} * 64);
    const auto table = ropekit::vllm_table<float>(cos_sin_cache, /*rows=*/4096);
    ropekit::fill_table(plan, Positions::start(0), table).value();  // then upload it
    ropekit::apply(plan, table, Positions::start(4092), q, k).value();
    return last_key_is_at(4095);
  }

  bool eigen() {
    using Rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    Rows qkv = Rows::Ones(4, 512);  // one row a token: 4 heads of Q, 2 of K, 2 of V
    ropekit::apply(plan, Positions::start(0), *ropekit::token_rows(qkv.leftCols(256), 64),
                   *ropekit::token_rows(qkv.middleCols(256, 128), 64))
        .value();
    k_data[384] = qkv(3, 256);
    return last_key_is_at(3);
  }
};

bool latent_attention() {
  const ropekit::Plan deepseek = ropekit::make_plan({.head_dim = 192,
                                                     .theta = 1e4,
                                                     .pairing = ropekit::Pairing::adjacent,
                                                     .rotary_offset = 128})
                                     .value();
  std::vector<float> memory(128 * 192 + 576 + 16 * 576, 1);
  const auto q = ropekit::thd(memory.data(), 1, 128, 192);
  const auto key = ropekit::thd(q.data + 128L * 192, 1, 1, 64);
  const auto latent = ropekit::thd(key.data + 64, 1, 1, 512);
  const auto cache = ropekit::bthd(latent.data + 512, 1, 16, 1, 576);
  const int slots[] = {0};

  ropekit::apply(deepseek, Positions::start(1), q,
                 into(windowed(key, 0), head_slice(cache, 512, 64), slots),
                 into(unrotated(latent), head_slice(cache, 0, 512), slots))
      .value();
  return std::abs(cache.data[512] - (std::cos(1.0) - std::sin(1.0))) < 1e-6;
}

bool visual_features() {
  Eigen::MatrixXf hidden = Eigen::MatrixXf::Zero(6, 8);
  const Eigen::MatrixXf image = Eigen::MatrixXf::Ones(2, 8);
  const Eigen::MatrixXf level = 2 * image;

  const int image_tokens[] = {2, 3};                           // PromptPositions has these
  ropekit::replace_rows(hidden, image, image_tokens).value();  // after the embedding lookup
  ropekit::add_to_rows(hidden, level, image_tokens).value();   // level i, after text layer i
  return hidden.sum() == 48;
}

}  // namespace

int main() {
  bool right = visual_features() && latent_attention();
  for (const auto example :
       {&Step::batched_decode, &Step::ragged_prefill, &Step::once_per_step, &Step::image_prompt,
        &Step::vision_tower, &Step::fused_norm, &Step::whole_layer, &Step::paged_cache,
        &Step::padding, &Step::joined_cache, &Step::shift_and_undo, &Step::whole_step,
        &Step::plan_for_each_sequence, &Step::outgrown_plan, &Step::threads, &Step::shards,
        &Step::tables, &Step::eigen}) {
    right = (Step().*example)() && right;
  }
  return right ? 0 : 1;
}
