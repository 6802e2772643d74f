// Meets the other ranks through PMI_FD, and prints this rank and their number.
#include <slurm/pmi2.h>
#include <stdio.h>

int main(void) {
  int spawned, size, rank, application;
  if (PMI2_Init(&spawned, &size, &rank, &application) || PMI2_KVS_Fence()) return 1;
  printf("rank %d of %d\n", rank, size);
  return PMI2_Finalize();
}
