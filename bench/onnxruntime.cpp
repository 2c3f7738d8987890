#include "workload.hpp"

#ifndef ROPEKIT_WITH_ONNXRUNTIME
bench::Peer bench::onnxruntime_peer() { return {"onnxruntime"}; }
#else

#include <onnxruntime_cxx_api.h>

#include <memory>
#include <numeric>
#include <vector>

#include "ropekit/cpu/apply.hpp"
#include "tensors.hpp"

namespace bench {
namespace {

// Just enough protobuf to describe a model of one node, by the field numbers of onnx.proto.
std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}
std::string field(std::uint64_t number, std::uint64_t value) {
  return varint(number << 3) + varint(value);
}
std::string field(std::uint64_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string one_node_model(ONNXTensorElementDataType type, const Workload& w) {
  const auto value = [](const char* name, ONNXTensorElementDataType element) {
    return field(1, name) + field(2, field(1, field(1, element)));
  };
  const auto attribute = [](const char* name, std::uint64_t integer) {
    return field(5, field(1, name) + field(3, integer) + field(20, 2));
  };
  const std::string node =
      field(1, "x") + field(1, "cos") + field(1, "sin") + field(1, "ids") + field(2, "y") +
      field(4, "RotaryEmbedding") +
      attribute("interleaved", w.pairing == ropekit::Pairing::adjacent ? 1 : 0) +
      attribute("num_heads", static_cast<std::uint64_t>(w.heads.all()));
  const std::string graph = field(1, node) + field(2, "rope") + field(11, value("x", type)) +
                            field(11, value("cos", type)) + field(11, value("sin", type)) +
                            field(11, value("ids", ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64)) +
                            field(12, value("y", type));
  return field(1, 10) + field(7, graph) + field(8, field(2, 23));
}

Ort::Session open_session(const std::string& model) {
  static const Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1);
  return {environment, model.data(), model.size(), options};
}

// The op is handed a ready table from fill_table, so agreement also proves that layout. All its
// inputs and its output are bound once.
template <class T>
class Op {
  static constexpr auto type =
      sizeof(T) == 4 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16;

 public:
  Op(const Workload& w, void* in, void* out)
      : session_(open_session(one_node_model(type, w))),
        binding_(session_),
        ids_(static_cast<std::size_t>(w.tokens)),
        table_(static_cast<std::size_t>(w.tokens * w.heads.width)) {
    std::iota(ids_.begin(), ids_.end(), 0);
    const std::span<T> cos = std::span(table_).first(table_.size() / 2);
    const std::span<T> sin = std::span(table_).last(table_.size() / 2);
    ropekit::fill_table(*ropekit::make_plan(plain_spec(w)),
                        ropekit::Positions::start(w.first_position),
                        ropekit::onnx_table(cos, sin, w.tokens))
        .value();
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    const auto tensor = [&](void* data, std::size_t bytes, std::vector<std::int64_t> shape,
                            ONNXTensorElementDataType element = type) {
      return Ort::Value::CreateTensor(memory, data, bytes, shape.data(), shape.size(), element);
    };
    const auto bytes = static_cast<std::size_t>(w.bytes());
    binding_.BindInput("x", tensor(in, bytes, {1, w.tokens, w.heads.all() * w.heads.width}));
    binding_.BindInput("cos", tensor(cos.data(), cos.size_bytes(), {w.tokens, w.heads.width / 2}));
    binding_.BindInput("sin", tensor(sin.data(), sin.size_bytes(), {w.tokens, w.heads.width / 2}));
    binding_.BindInput("ids", tensor(ids_.data(), ids_.size() * 8, {1, w.tokens},
                                     ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64));
    binding_.BindOutput("y", tensor(out, bytes, {1, w.tokens, w.heads.all() * w.heads.width}));
  }

  void run() { session_.Run(options_, binding_); }

 private:
  Ort::Session session_;
  Ort::IoBinding binding_;
  Ort::RunOptions options_;
  std::vector<std::int64_t> ids_;
  std::vector<T> table_;
};

template <class T>
std::function<void()> prepare(const Workload& w, void* in, void* out) {
  return [op = std::make_shared<Op<T>>(w, in, out)] { op->run(); };
}

}  // namespace

Peer onnxruntime_peer() {
  return {.name = "onnxruntime",
          .version = Ort::GetVersionString(),
          .takes_table = true,
          .prepare = [](const Workload& w, void* in, void* out) {
            return w.dtype == ropekit::DType::f32 ? prepare<float>(w, in, out)
                                                  : prepare<ropekit::Float16>(w, in, out);
          }};
}

}  // namespace bench
#endif
