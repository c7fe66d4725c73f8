/* cmocka under MPI. Every process runs every test; a failed check aborts the job. A program also fails if it
 * leaks memory from PETSc's allocator. Its one optional argument is a pattern of the tests to run. */
#pragma once

#include "parallel/block.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define WORLD PETSC_COMM_WORLD

#define TEST(name) static void name(void **state __attribute__((unused)))
#define CASE(name) cmocka_unit_test(name)
#define TESTS(...)                                                 \
  int main(int argc, char **argv)                                  \
  {                                                                \
    const struct CMUnitTest tests[] = {__VA_ARGS__};               \
    harness_begin(argc, argv);                                     \
    return harness_end(cmocka_run_group_tests(tests, NULL, NULL)); \
  }

#define CHECK(condition, ...)                                                    \
  do {                                                                           \
    if (!(condition)) harness_fail(__FILE__, __LINE__, #condition, __VA_ARGS__); \
  } while (0)
#define MUST(...) CHECK((__VA_ARGS__) == OK, "%s", tikho_message())
#define REFUSED(call, words) \
  CHECK((call) == TIKHO_ERR_INPUT && strstr(tikho_message(), words), "said: %s", tikho_message())
#define NEAR(actual, expected, tolerance) \
  CHECK(fabs((actual) - (expected)) <= (tolerance), "%.17g, not %.17g", (double)(actual), (double)(expected))
#define AT_MOST(actual, limit) \
  CHECK((actual) <= (limit), "%.3g exceeds %.3g", (double)(actual), (double)(limit))

void harness_begin(int argc, char **argv);
int harness_end(int failures);
_Noreturn void harness_fail(const char *file, int line, const char *condition, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* A zeroed array that lasts until the program ends. */
double *doubles(int64_t count);

/* A path under TIKHO_TEST_DATA. Skips the test when that is not set. */
const char *data_path(const char *name);
/* A path in a folder that all processes share, and that is removed when the program ends. */
const char *scratch_path(const char *name);

/* A row-major array that every process holds, dealt out under the layout, and back. */
block block_of(const layout *rows, int64_t width, const double *whole);
double *whole_block(const block *b);
double *whole_array(const tikho_array *array);

/* |actual - expected| / |expected|, or |actual| where nothing is expected. */
double relative_error(int64_t count, const double *actual, const double *expected);
