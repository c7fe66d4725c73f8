#include "support/harness.h"

#include <ftw.h>
#include <slepcsys.h>

typedef struct kept {
  struct kept *next;
  double data[];
} kept;

static kept *everything;
static char scratch[] = "/tmp/tikho-test-XXXXXX";
static int process;

void harness_begin(int argc, char **argv)
{
  if (argc > 1) cmocka_set_test_filter(argv[1]);
#ifdef __SANITIZE_ADDRESS__ /* the padding of PETSc's debugging allocator would hide short overruns */
  char *options[] = {argv[0], "-no_signal_handler", NULL}, **list = options;
#else
  char *options[] = {argv[0], "-malloc_debug", "-no_signal_handler", NULL}, **list = options;
#endif
  int count = LENGTH(options) - 1;
  MUST(SlepcInitialize(&count, &list, NULL, NULL));
  MPI_Comm_rank(WORLD, &process);
  if (process == 0)
    CHECK(mkdtemp(scratch), "no scratch folder");
  else
    CHECK(freopen("/dev/null", "w", stdout), "cannot silence stdout");
  MPI_Bcast(scratch, sizeof scratch, MPI_CHAR, 0, WORLD);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
  (void)status, (void)type, (void)position;
  return remove(path);
}

int harness_end(int failures)
{
  MPI_Barrier(WORLD);
  if (process == 0) nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  for (kept *next; everything; everything = next) {
    next = everything->next;
    free(everything);
  }
  MUST(SlepcFinalize());
  PetscLogDouble leaked = 0;
  MUST(PetscMallocGetCurrentUsage(&leaked));
  if (leaked > 0) fprintf(stderr, "leaked %.0f bytes; PETSC_OPTIONS=-malloc_dump shows where\n", leaked);
  return failures || leaked > 0;
}

void harness_fail(const char *file, int line, const char *condition, const char *format, ...)
{
  char text[1500];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "%s:%d: on process %d: %s: %s\n", file, line, process, condition, text);
  fflush(NULL);
  _Exit(1);
}

double *doubles(int64_t count)
{
  kept *k = calloc(1, sizeof *k + (size_t)count * sizeof(double));
  CHECK(k, "out of memory");
  k->next = everything;
  everything = k;
  return k->data;
}

static const char *joined(const char *folder, const char *name)
{
  const size_t size = strlen(folder) + strlen(name) + 2;
  char *path = (char *)doubles((int64_t)(size / sizeof(double) + 1));
  snprintf(path, size, "%s/%s", folder, name);
  return path;
}

const char *data_path(const char *name)
{
  const char *folder = getenv("TIKHO_TEST_DATA");
  if (folder && *folder) return joined(folder, name);
  skip();
  return NULL;
}

const char *scratch_path(const char *name)
{
  return joined(scratch, name);
}

block block_of(const layout *rows, int64_t width, const double *whole)
{
  block b;
  MUST(block_create(rows, width, &b));
  memcpy(b.values, whole + rows->first * width, (size_t)block_local_size(&b) * sizeof *whole);
  return b;
}

double *whole_array(const tikho_array *array)
{
  double *whole = doubles(array->rows * array->columns);
  for (int64_t i = 0; i < array->count * array->columns; i++)
    whole[array->first * array->columns + i] = array->values[i];
  MUST(sum_all(WORLD, array->rows * array->columns, whole));
  return whole;
}

double *whole_block(const block *b)
{
  double *whole = doubles(b->rows->size * b->width);
  MUST(block_gather(b, 0, b->rows->size, whole));
  return whole;
}

double relative_error(int64_t count, const double *actual, const double *expected)
{
  long double difference = 0, size = 0;
  for (int64_t i = 0; i < count; i++) {
    difference += ((long double)actual[i] - expected[i]) * ((long double)actual[i] - expected[i]);
    size += (long double)expected[i] * expected[i];
  }
  return (double)sqrtl(size > 0 ? difference / size : difference);
}
