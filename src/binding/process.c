#include "binding/process.h"

#include "binding/binding.h"
#include "cli/option_table.h"

#include <dlfcn.h>
#include <malloc.h>

/* SuperLU_DIST, which PETSc may link, tells malloc as it loads never to give memory back to the system. For
 * the host's sake this undoes that, with the thresholds at which glibc's own adjustment ends; see mallopt(3).
 */
__attribute__((constructor)) static void restore_malloc(void)
{
  if (!dlsym(RTLD_DEFAULT, "superlu_gridinit")) return;
  mallopt(M_MMAP_MAX, 1 << 16);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

uintptr_t tikho_binding_world(void)
{
  return (uintptr_t)MPI_COMM_WORLD;
}

const void *tikho_binding_mpi(void)
{
  return (const void *)PMPI_Init;
}

const void *tikho_binding_petsc(void)
{
  return (const void *)PetscInitialize;
}

tikho_option tikho_binding_option(int index)
{
  for (const option_entry *o = OPTION_TABLE; o < OPTION_TABLE + OPTION_COUNT; o++)
    if (option_serves(o, SOLVE) && index-- == 0)
      return (tikho_option){.name = o->name,
                            .value = o->value,
                            .help = o->help,
                            .repeatable = o->traits & REPEATABLE,
                            .pair = o->traits & PAIR,
                            .axes = o->traits & AXES,
                            .per_datum = o->traits & PER_DATUM,
                            .per_unknown = o->traits & PER_UNKNOWN};
  return (tikho_option){0};
}

locale_t enter_c_locale(void)
{
  return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

void leave_c_locale(const locale_t *hosts)
{
  freelocale(uselocale(*hosts));
}
