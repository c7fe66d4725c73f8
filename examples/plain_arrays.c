/* Differentiates noisy samples of a function, from plain arrays. The caller uses neither MPI nor PETSc. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <tikho_plain.h>

enum { N = 400 };

static void check(tikho_status status)
{
  if (!status) return;
  fprintf(stderr, "%s\n", status == TIKHO_ERR_INPUT ? tikho_message() : "tikho has failed");
  exit(EXIT_FAILURE);
}

int main(void)
{
  /* Row i of A integrates the slope x over the first i + 1 intervals. */
  static int32_t offsets[N + 1], indices[N * (N + 1) / 2];
  static double values[N * (N + 1) / 2], samples[N], slope[N];
  for (int i = 0; i < N; i++) {
    offsets[i + 1] = offsets[i] + i + 1;
    for (int j = 0; j <= i; j++) {
      indices[offsets[i] + j] = j;
      values[offsets[i] + j] = 1.0 / N;
    }
    samples[i] = sin(6.0 * (i + 1) / N) + 0.01 * (drand48() - 0.5);
  }

  const tikho_comm comm = tikho_comm_self();
  tikho_matrix *A, *b;
  check(tikho_matrix_from_csr(comm, N, N,
                              &(tikho_csr){TIKHO_INT32, TIKHO_FLOAT64, 0, offsets, indices, values}, &A));
  check(tikho_matrix_from_dense(comm, N, 1, TIKHO_FLOAT64, samples, 1, 1, &b));

  const tikho_penalty smooth = {.name = "diff2", .weight = 1};
  tikho_solver *solver;
  const tikho_result *result;
  check(
      tikho_create(&(tikho_problem){.A = A, .B = b, .penalty_terms = 1, .penalty = &smooth}, NULL, &solver));
  check(tikho_sweep(solver, NULL, &result));
  check(tikho_array_fetch(comm, &result->x, 0, N, slope));

  double error = 0, size = 0;
  for (int j = 0; j < N; j++) {
    const double exact = 6 * cos(6 * (j + 0.5) / N);
    error = hypot(error, slope[j] - exact);
    size = hypot(size, exact);
  }
  printf("alpha %.3g, relative error %.4f\n", result->choices[0].point.alpha, error / size);

  check(tikho_destroy(&solver));
  check(tikho_matrix_destroy(&b));
  check(tikho_matrix_destroy(&A));
  return EXIT_SUCCESS;
}
