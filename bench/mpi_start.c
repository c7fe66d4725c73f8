/* What any MPI program pays to start and to stop. */
#include <mpi.h>

int main(int argc, char **argv)
{
  MPI_Init(&argc, &argv);
  return MPI_Finalize();
}
