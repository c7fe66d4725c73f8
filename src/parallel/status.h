/* Errors, and the memory that must not leak past them.
 *
 * Bad input is refused locally with refuse(), and must pass through agree() before the next collective call
 * unless every process is sure to see it. Any other error is fatal, and is returned without unwinding. */
#pragma once

#include "tikho.h"

#define OK ((PetscErrorCode)0)

/* Returns a failure to the caller: refusals and stops quietly, faults with PETSc's traceback. */
#define TRY(...)                                                                     \
  do {                                                                               \
    const PetscErrorCode tried_ = (__VA_ARGS__);                                     \
    if (PetscUnlikely(tried_)) return pass_on(tried_, __FILE__, __LINE__, __func__); \
  } while (0)
#define TRY_MPI(...) TRY((__VA_ARGS__) == MPI_SUCCESS ? OK : PETSC_ERR_MPI)

/* A broken promise of our own or of a library, never of the user's. */
#define ENSURE(condition, ...) PetscCheck(condition, PETSC_COMM_SELF, PETSC_ERR_PLIB, __VA_ARGS__)

/* Records the cause of bad input for tikho_message, and gives TIKHO_ERR_INPUT. Not collective. */
#define refuse(...) (record_refusal(__VA_ARGS__), TIKHO_ERR_INPUT)

/* Makes a local outcome common: if any process refused, all return the message of the lowest that did. */
PetscErrorCode agree(MPI_Comm comm, PetscErrorCode local);

/* A zeroed array, which FREE releases. */
#define NEW(pointer, count) TRY(PetscCalloc1((size_t)(count), &(pointer)))
#define FREE(pointer) TRY(PetscFree(pointer))

/* Runs destroy(&variable) at the end of its scope. For memory only: never for a collective destructor. */
#define SCOPED(destroy) __attribute__((cleanup(destroy)))

/* Declares a zeroed array that lasts to the end of its scope. */
#define SCRATCH(type, name, count)        \
  SCOPED(free_scratch) type *name = NULL; \
  NEW(name, count)

/* Compiles a kernel for several instruction sets and picks at load time: login and compute nodes differ. */
#if defined(__x86_64__) && defined(__GLIBC__) && (__GNUC__ >= 12 || __clang_major__ >= 19)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#elif defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 7 && !defined(__INTEL_COMPILER)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else /* Clang calls itself GCC 4. Older ones cannot link a call to another file's clones. */
#define VECTORISED
#endif

void record_refusal(const char *format, ...) __attribute__((format(printf, 1, 2)));
void trace_fault(PetscErrorCode code, const char *file, int line, const char *function);
void free_scratch(void *address_of_pointer);

/* After a fault, other processes may not follow: call nothing collective, destructors included. */
static inline bool is_fault(PetscErrorCode code)
{
  return code && code != TIKHO_ERR_INPUT && code != TIKHO_STOPPED;
}

static inline PetscErrorCode pass_on(PetscErrorCode code, const char *file, int line, const char *function)
{
  if (is_fault(code)) trace_fault(code, file, line, function);
  return code;
}

static inline bool is_first_process(MPI_Comm comm)
{
  int process;
  return MPI_Comm_rank(comm, &process) == MPI_SUCCESS && process == 0;
}

static inline int64_t min64(int64_t a, int64_t b)
{
  return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
  return a > b ? a : b;
}

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
