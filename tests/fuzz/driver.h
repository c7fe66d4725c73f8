/* What the libFuzzer targets share. A target puts its input in `path`, and has one format read it. Whatever
 * is not refused must be finite and of the size that its outline told, and nothing may leak. */
#pragma once

#include "io/format.h"

#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), abort()))

static char path[] = "/tmp/tikho-fuzz-XXXXXX";

static void clean_up(void)
{
  remove(path);
  (void)PetscFinalize();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
  (void)argc;
  char *options[] = {**argv, "-malloc_debug", "-no_signal_handler", NULL}, **list = options;
  int count = LENGTH(options) - 1;
  REQUIRE(!PetscInitialize(&count, &list, NULL, NULL) && !close(mkstemp(path)) && !atexit(clean_up));
  return 0;
}

static inline void write_input(const char *prefix, const uint8_t *data, size_t size)
{
  SCOPED(file_close) FILE *file = fopen(path, "wb");
  REQUIRE(file && fputs(prefix, file) >= 0 && fwrite(data, 1, size, file) == size);
}

static inline bool accepted(PetscErrorCode outcome)
{
  REQUIRE(!outcome || outcome == TIKHO_ERR_INPUT);
  return !outcome;
}

static void check_row(void *context, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  (void)row;
  const matrix *A = context;
  for (int64_t k = 0; k < count; k++)
    REQUIRE(columns ? columns[k] >= 0 && columns[k] < A->columns->size : isfinite(values[k]));
}

static void read_matrix(void)
{
  MPI_Comm comm = PETSC_COMM_WORLD;
  input_outline measured, read;
  matrix *A = NULL;
  char *text = NULL;
  if (!accepted(input_read(comm, path, (input_options){.depth = READ_SIZES}, NULL, &measured)) ||
      footprint_on(measured.peak, 1) > 1e7)
    return;
  (void)accepted(input_describe(comm, path, (input_options){0}, &text));
  free_scratch(&text);
  if (!accepted(input_read(comm, path, (input_options){0}, &A, &read))) return;
  REQUIRE(A->rows->size == read.m && A->columns->size == read.n && measured.m == read.m &&
          measured.n == read.n);
  REQUIRE(!matrix_visit_rows(A, check_row, A) && !tikho_matrix_destroy(&A));
}

static void read_dataset(input_options options)
{
  dataset fitted, again;
  if (!accepted(dataset_read(PETSC_COMM_WORLD, path, options, &fitted))) return;
  REQUIRE(fitted.A->rows->size == fitted.B->rows->size && fitted.A->columns->size == fitted.outline.n);
  REQUIRE(!matrix_visit_rows(fitted.A, check_row, fitted.A) &&
          !matrix_visit_rows(fitted.B, check_row, fitted.B));
  options.dataset.like = &fitted;
  options.dataset.to_predict = true;
  if (accepted(dataset_read(PETSC_COMM_WORLD, path, options, &again)))
    REQUIRE(again.outline.n == fitted.outline.n && !dataset_destroy(&again));
  REQUIRE(!dataset_destroy(&fitted));
}

/* As a matrix, and as a dataset if there are options. */
static int read_input(const input_options *options)
{
  static int growths; /* PETSc keeps some of what it allocates on first use */
  PetscLogDouble before, after;
  REQUIRE(!PetscMallocGetCurrentUsage(&before));
  read_matrix();
  if (options) read_dataset(*options);
  REQUIRE(!PetscMallocGetCurrentUsage(&after));
  growths += after > before;
  REQUIRE(growths < 4);
  return 0;
}
