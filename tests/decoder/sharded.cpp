// usage: mpiexec -n 2 sharded pipeline|tensor CHECKPOINT
// Decodes one of the tiny checkpoints in two processes, and compares with transformers.
#include <mpi.h>

#include <cinttypes>

#include "recording.hpp"

namespace {

using namespace decoder;

bool ranks_agree(const Decoder& model, int rank) {
  const std::uint64_t mine = model.fingerprint();
  std::uint64_t all[2];
  MPI_Allgather(&mine, 1, MPI_UINT64_T, all, 1, MPI_UINT64_T, MPI_COMM_WORLD);
  if (all[0] != all[1] && rank == 0) {
    std::fprintf(stderr,
                 "error: the ranks have different RoPE plans (fingerprints %016" PRIx64
                 " and %016" PRIx64 "); give them the same config\n",
                 all[0], all[1]);
  }
  return all[0] == all[1];
}

void broadcast(Matrix& m, int from) {
  MPI_Bcast(m.data(), static_cast<int>(m.size()), MPI_FLOAT, from, MPI_COMM_WORLD);
}

void sum_over_ranks(Matrix& m) {
  MPI_Allreduce(MPI_IN_PLACE, m.data(), static_cast<int>(m.size()), MPI_FLOAT, MPI_SUM,
                MPI_COMM_WORLD);
}

Matrix pipeline_step(Decoder& stage, const Sizes& sizes, int rank, Step& step) {
  Matrix hidden = rank == 0 ? *stage.embed(step) : Matrix(std::ssize(step.tokens), sizes.hidden);
  if (rank == 0) stage.run_blocks(step, hidden).value();
  broadcast(hidden, 0);
  if (rank == 1) stage.run_blocks(step, hidden).value();
  Matrix logits =
      rank == 1 ? stage.logits(step, hidden) : Matrix(std::ssize(step.spans), sizes.vocabulary);
  broadcast(logits, 1);
  return logits;
}

int run(bool pipeline, const char* folder, int rank) {
  const Recording r(folder);
  Decoder model = *(pipeline ? Decoder::make(r.checkpoint, {}, rank, rank == 0 ? 1 : 0)
                             : Decoder::make(r.checkpoint, {true, rank, 2, sum_over_ranks}));
  if (!ranks_agree(model, rank)) return 1;
  const float error = r.error_of([&](Step& step) {
    return pipeline ? pipeline_step(model, r.checkpoint.sizes, rank, step) : model.forward(step);
  });
  std::printf("rank %d: logits within %.1e\n", rank, static_cast<double>(error));
  return error <= logit_tolerance ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const std::string_view mode = argc == 3 && ranks == 2 ? argv[1] : "";
  int status = 2;
  if (mode == "pipeline" || mode == "tensor") {
    status = run(mode == "pipeline", argv[2], rank);
  } else {
    std::fputs("usage: mpiexec -n 2 sharded pipeline|tensor CHECKPOINT\n", stderr);
  }
  MPI_Finalize();
  return status;
}
