#include <petscvec.h>

#include "tests/bench/halo/raw_sends.hpp"

void petsc_scatter(const tiga::Array<double>& owned, const tiga::Array<std::uint32_t>& rows,
                   const tiga::Array<double>& ghosts, std::function<void()>& exchange) {
  PetscInitializeNoArguments();
  int rank = 0;
  MPI_Comm_rank(PETSC_COMM_WORLD, &rank);
  std::vector<PetscInt> wanted;
  for (const std::uint32_t row : rows) {
    wanted.push_back(row + ((1 - rank) * owned.size()));
  }
  Vec from = nullptr;
  Vec to = nullptr;
  IS indices = nullptr;
  VecScatter scatter = nullptr;
  VecCreateMPIWithArray(PETSC_COMM_WORLD, 1, owned.size(), PETSC_DECIDE, owned.data(), &from);
  VecCreateSeqWithArray(PETSC_COMM_SELF, 1, ghosts.size(), ghosts.data(), &to);
  ISCreateGeneral(PETSC_COMM_SELF, rows.size(), wanted.data(), PETSC_COPY_VALUES, &indices);
  VecScatterCreate(from, indices, to, nullptr, &scatter);
  exchange = [=] {
    VecScatterBegin(scatter, from, to, INSERT_VALUES, SCATTER_FORWARD);
    VecScatterEnd(scatter, from, to, INSERT_VALUES, SCATTER_FORWARD);
  };
}
