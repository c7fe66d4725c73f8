/* The built-in problems, for the host to take into its own arrays. */
#include "binding/binding.h"
#include "binding/process.h"
#include "cli/loaded_problem.h"
#include "parallel/start.h"

static PetscErrorCode generate(MPI_Comm comm, const request *r, loaded_problem *in, tikho_generated *out)
{
  /* Dense rows are computed only when the host reads them, so they are held once. */
  TRY(problem_load(&(preflight){comm, r, .stream = true}, READ_VALUES, in));
  const tikho_problem *p = &in->problem;
  *out = (tikho_generated){matrix_share(p->A), matrix_share(p->B), matrix_share(p->truth),
                           matrix_outline(p->A), .noise_std = in->added_noise_std};
  out->outline.targets = p->B->columns->size;
  memcpy(out->outline.shape, p->shape, sizeof p->shape);
  return OK;
}

PetscErrorCode tikho_binding_generate(int argc, char **argv, tikho_generated *out)
{
  IN_C_LOCALE;
  TRY(start_libraries());
  SCOPED(request_destroy) request r = {0};
  TRY(request_parse(argc, argv, &r));
  r.host = &(host){0};
  loaded_problem in = {0};
  const PetscErrorCode outcome = generate(MPI_COMM_SELF, &r, &in, out);
  if (!is_fault(outcome)) TRY(loaded_problem_destroy(&in));
  return outcome;
}

PetscErrorCode tikho_binding_dense(const matrix *A, double *values)
{
  const double *rows;
  TRY(matrix_get_rows(A, 0, A->rows->count, values, &rows));
  return rows == values ? OK : PetscArraycpy(values, rows, A->rows->count * A->columns->size);
}

typedef struct {
  int64_t *offsets;
  int32_t *indices;
  double *values;
} compressed_rows;

static void append_row(void *context, int64_t row, int64_t count, const int64_t *columns,
                       const double *values)
{
  const compressed_rows *out = context;
  const int64_t start = out->offsets[row];
  for (int64_t k = 0; k < count; k++) {
    out->indices[start + k] = (int32_t)columns[k];
    out->values[start + k] = values[k];
  }
  out->offsets[row + 1] = start + count;
}

PetscErrorCode tikho_binding_csr(const matrix *A, int64_t *offsets, int32_t *indices, double *values)
{
  offsets[0] = 0;
  return matrix_visit_rows(A, append_row, &(compressed_rows){offsets, indices, values});
}

PetscErrorCode tikho_binding_multiply(const matrix *A, bool transposed, int64_t count, const double *in,
                                      double *out)
{
  if (transposed)
    return matrix_multiply_transposed(A, &(block){A->rows, count, (double *)in},
                                      &(block){A->columns, count, out});
  return matrix_multiply(A, &(block){A->columns, count, (double *)in}, &(block){A->rows, count, out});
}
