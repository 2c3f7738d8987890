#include "decoder.hpp"

#include "ropekit/eigen.hpp"

namespace decoder {
namespace {

// A prompt is prefilled whole, so its image's token indices are rows of its span.
bool holds_image(const Span& span) { return span.begin == 0 && span.request->image.size() != 0; }

}  // namespace

Status add_deepstack(int layer, const Step& step, Matrix& hidden) {
  for (const Span& span : step.spans) {
    const Request& request = *span.request;
    if (!holds_image(span) || layer >= std::ssize(request.deepstack)) continue;
    ROPEKIT_TRY(ropekit::add_to_rows(hidden.middleRows(span.row, span.end),
                                     request.deepstack[static_cast<std::size_t>(layer)],
                                     request.positions.image_tokens));
  }
  return {};
}

Result<Decoder> Decoder::make(const Checkpoint& checkpoint, const BlockOptions& options, int first,
                              int end) {
  const int layers = checkpoint.rope.layer_count();
  if (end == 0) end = layers;
  auto stage = checkpoint.rope.stage(first, end);
  ROPEKIT_TRY(stage);
  Decoder decoder;
  decoder.plans_ = std::make_unique<ropekit::ModelPlans>(*std::move(stage));
  decoder.first_ = first;
  decoder.sizes_ = checkpoint.sizes;
  for (int layer = first; layer < end; ++layer) {
    auto block = Block::make(checkpoint, layer, *decoder.plans_->layer(layer), options);
    ROPEKIT_TRY(block);
    decoder.blocks_.push_back(*std::move(block));
  }
  const Sizes& s = checkpoint.sizes;
  const std::string embeddings = checkpoint.prefix + "embed_tokens.weight";
  if (first == 0)
    ROPEKIT_TRY(checkpoint.read(embeddings, s.vocabulary, s.hidden, decoder.embeddings_));
  if (end == layers) {
    ROPEKIT_TRY(
        checkpoint.read(checkpoint.prefix + "norm.weight", 1, s.hidden, decoder.final_norm_));
    ROPEKIT_TRY(checkpoint.read(s.tied_embeddings ? embeddings : "lm_head.weight", s.vocabulary,
                                s.hidden, decoder.head_));
  }
  return decoder;
}

Result<Matrix> Decoder::embed(const Step& step) const {
  Matrix hidden(std::ssize(step.tokens), sizes_.hidden);
  Index row = 0;
  for (const std::int32_t token : step.tokens) {
    if (token < 0 || token >= embeddings_.rows()) {
      return error("token " + std::to_string(token) + " is not in the vocabulary");
    }
    hidden.row(row++) = embeddings_.row(token);
  }
  for (const Span& span : step.spans) {
    if (!holds_image(span)) continue;
    ROPEKIT_TRY(ropekit::replace_rows(hidden.middleRows(span.row, span.end), span.request->image,
                                      span.request->positions.image_tokens));
  }
  return hidden;
}

Status Decoder::run_blocks(Step& step, Matrix& hidden, const Hook& hook) {
  int layer = first_;
  for (Block& block : blocks_) {
    ROPEKIT_TRY(block.forward(step, hidden));
    if (hook) ROPEKIT_TRY(hook(layer, step, hidden));
    ++layer;
  }
  return {};
}

Matrix Decoder::logits(const Step& step, const Matrix& hidden) const {
  Matrix last(std::ssize(step.spans), hidden.cols());
  for (const Span& span : step.spans) {
    last.row(span.sequence) = hidden.row(span.row + span.end - span.begin - 1);
  }
  return times_transposed(rms_norm(last, final_norm_, sizes_.epsilon), head_);
}

Result<Matrix> Decoder::forward(Step& step, const Hook& hook) {
  auto embedded = embed(step);
  ROPEKIT_TRY(embedded);
  Matrix hidden = *std::move(embedded);
  ROPEKIT_TRY(run_blocks(step, hidden, hook));
  return logits(step, hidden);
}

Result<std::vector<Matrix>> generate(const Forward& forward, std::vector<Request>& requests,
                                     Index count) {
  Index capacity = 0;
  for (const Request& request : requests) {
    capacity = std::max(capacity, std::ssize(request.tokens) + count);
  }
  std::vector<Index> cached(requests.size());
  std::vector<Matrix> all(requests.size());
  for (Index n = 0; n < count; ++n) {
    auto made = Step::make(requests, cached, capacity);
    ROPEKIT_TRY(made);
    Step step = *std::move(made);
    const auto logits = forward(step);
    ROPEKIT_TRY(logits);
    for (std::size_t s = 0; s < requests.size(); ++s) {
      all[s].resize(count, logits->cols());
      all[s].row(n) = logits->row(static_cast<Index>(s));
      Index best = 0;
      all[s].row(n).maxCoeff(&best);
      cached[s] = std::ssize(requests[s].tokens);
      requests[s].tokens.push_back(static_cast<std::int32_t>(best));
    }
  }
  return all;
}

}  // namespace decoder
