#include "cli/blas_threads.h"

#include "parallel/allocation.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  const char *set, *get;
  const char *variables[4]; /* that it reads before OMP_NUM_THREADS, up to a NULL */
  bool wide;                /* its counts have 64 bits */
} thread_control;

/* FlexiBLAS comes first, since it also answers to the others' names, and passes their variables on. OpenMP
 * comes last, and serves the libraries that have no control of their own, such as Cray's LibSci. */
static const thread_control CONTROLS[] = {
    {"flexiblas_set_num_threads", "flexiblas_get_num_threads",
     .variables = {"MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS"}},
    {"MKL_Set_Num_Threads", "MKL_Get_Max_Threads", .variables = {"MKL_NUM_THREADS"}},
    {"openblas_set_num_threads", "openblas_get_num_threads", .variables = {"OPENBLAS_NUM_THREADS"}},
    {"bli_thread_set_num_threads", "bli_thread_get_num_threads", {"BLIS_NUM_THREADS"}, .wide = true},
    {"omp_set_num_threads", "omp_get_max_threads", .wide = false},
};

/* Looked up at run time, since libblas.so.3 may stand for any of them. NULL if none is loaded. */
static const thread_control *find_control(void)
{
  for (const thread_control *c = CONTROLS; c < CONTROLS + sizeof CONTROLS / sizeof *CONTROLS; c++)
    if (dlsym(RTLD_DEFAULT, c->set) && dlsym(RTLD_DEFAULT, c->get)) return c;
  return NULL;
}

int blas_threads(void)
{
  const thread_control *c = find_control();
  if (!c) return 1;
  void *get = dlsym(RTLD_DEFAULT, c->get);
  const int64_t count = c->wide ? ((int64_t(*)(void))get)() : ((int (*)(void))get)();
  return count > 1 ? (int)count : 1; /* BLIS says -1 until it is told a count */
}

void set_blas_threads(int count)
{
  const thread_control *c = find_control();
  if (!c) return;
  void *set = dlsym(RTLD_DEFAULT, c->set);
  if (c->wide)
    ((void (*)(int64_t))set)(count);
  else
    ((void (*)(int))set)(count);
}

/* An OpenBLAS built on OpenMP does not read its own variable, so the count must be set even then. */
long blas_threads_asked(void)
{
  const thread_control *c = find_control();
  for (int i = 0; c && c->variables[i]; i++)
    if (environment_number(c->variables[i]) > 0) return environment_number(c->variables[i]);
  return environment_number("OMP_NUM_THREADS");
}
