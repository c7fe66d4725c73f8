#include "io/budget.h"

PetscErrorCode budget_check(load_budget b, const char *name, footprint needed, int processes)
{
  const double bytes = footprint_on(needed, processes), room = budget_room(b);
  if (bytes <= room) return OK;
  char remedy[64] = ""; /* more processes help only with what is split */
  if (needed.each < room)
    snprintf(remedy, sizeof remedy, ", or use %.0f processes or more",
             ceil(needed.split / (room - needed.each)));
  return refuse("%s: loading it needs about %.0f MiB of memory on each process, and each may use %.0f MiB; "
                "raise --memory%s",
                name, ceil((b.used + bytes) / MEBIBYTE), b.limit / MEBIBYTE, remedy);
}
