/* Preloaded into the program by kills.py. Its clock ticks once at each reading, so that a run's checkpoints
 * and its end come at the same places however busy the machine is.
 *
 *   MISHAP="PROCESS TICK WRITES SIGNAL"  that process signals itself at that tick, or so many writes after it
 *   UNLIKE=ERROR                         on odd processes, log, exp, pow and hypot have this relative error
 */
#include <dlfcn.h>
#include <math.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#pragma GCC visibility push(default)

static int process;
static long ticks, mishap[4] = {-1};
enum { PROCESS, TICK, WRITES, SIGNAL };
static double error;

double MPI_Wtime(void)
{
  if (!ticks++) {
    MPI_Comm_rank(MPI_COMM_WORLD, &process);
    char *rest = getenv("MISHAP");
    for (int i = 0; rest && i < 4; i++) mishap[i] = strtol(rest, &rest, 10);
    if (process % 2 && getenv("UNLIKE")) error = strtod(getenv("UNLIKE"), NULL);
  }
  if (process == mishap[PROCESS] && ticks == mishap[TICK] && !mishap[WRITES]) raise((int)mishap[SIGNAL]);
  return (double)ticks;
}

static void count_write(void)
{
  if (process == mishap[PROCESS] && ticks >= mishap[TICK] && --mishap[WRITES] == 0)
    raise((int)mishap[SIGNAL]);
}

/* Defines a function that does something beside the system's own. */
#define WRAP(type, name, parameters, result)   \
  type name parameters                         \
  {                                            \
    static __typeof__(name) *real;             \
    if (!real) real = dlsym(RTLD_NEXT, #name); \
    return result;                             \
  }

WRAP(ssize_t, pwrite, (int file, const void *bytes, size_t size, off_t at),
     (count_write(), real(file, bytes, size, at)))
WRAP(int, fsync, (int file), (count_write(), real(file)))
WRAP(int, rename, (const char *from, const char *to), (count_write(), real(from, to)))

/* Values that every library gets exactly stay so. */
static double blurred(double value)
{
  return value == rint(value) ? value : value * (1 + error);
}

WRAP(double, log, (double x), blurred(real(x)))
WRAP(double, exp, (double x), blurred(real(x)))
WRAP(double, pow, (double x, double y), blurred(real(x, y)))
WRAP(double, hypot, (double x, double y), blurred(real(x, y)))
