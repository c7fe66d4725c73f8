#include "parallel/memory.h"

#include "parallel/allocation.h"

#include <limits.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

/* The number after `key`, on the line of a file that starts with it; else the fallback. */
static double number_in_file(const char *path, const char *key, double fallback)
{
  FILE *file = fopen(path, "r");
  double number = fallback;
  for (char line[256], *end; file && fgets(line, sizeof line, file);) {
    if (strncmp(line, key, strlen(key)) != 0) continue;
    const double found = strtod(line + strlen(key), &end);
    if (end != line + strlen(key)) number = found;
  }
  if (file) fclose(file);
  return number;
}

/* Slurm limits the job, some levels above the task; a container sees its own limit at the top. A cgroup
 * without a limit has no such file, or one that says "max". */
static double limit_up_from(const char *mount, const char *controllers, char *cgroup)
{
  const char *name = *controllers ? "memory.limit_in_bytes" : "memory.max";
  double limit = INFINITY;
  for (char path[PATH_MAX], *end = cgroup + strcspn(cgroup, "\n"); end; end = strrchr(cgroup, '/')) {
    *end = '\0';
    if (snprintf(path, sizeof path, "%s/%s%s/%s", mount, controllers, cgroup, name) < (int)sizeof path)
      limit = fmin(limit, number_in_file(path, "", INFINITY));
  }
  return limit;
}

double cgroup_memory_limit(const char *membership, const char *mount)
{
  FILE *file = fopen(membership, "r");
  if (!file) return INFINITY;
  char line[PATH_MAX];
  double limit = INFINITY;
  while (fgets(line, sizeof line, file)) { /* number:controllers:cgroup; version 2 names no controller */
    char *cgroup = line;
    strsep(&cgroup, ":");
    const char *controllers = strsep(&cgroup, ":");
    if (cgroup && (!*controllers || strstr(controllers, "memory")))
      limit = fmin(limit, limit_up_from(mount, controllers, cgroup));
  }
  fclose(file);
  return limit;
}

static double resource_limit(int resource)
{
  struct rlimit limit;
  return getrlimit(resource, &limit) || limit.rlim_cur == RLIM_INFINITY ? INFINITY : (double)limit.rlim_cur;
}

PetscErrorCode memory_budget(MPI_Comm comm, double *bytes)
{
  MPI_Comm node;
  int neighbours;
  TRY_MPI(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));
  TRY_MPI(MPI_Comm_size(node, &neighbours));
  TRY_MPI(MPI_Comm_free(&node));

  const double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
  const long sharers = max64(neighbours, allocated_processes());
  const double confined = fmin(installed, cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
  const double shared = fmin(confined, allocated_memory(sharers));
  *bytes = fmin(shared / (double)sharers, fmin(resource_limit(RLIMIT_AS), resource_limit(RLIMIT_DATA)));
  return reduce_all(comm, MPI_MIN, 1, bytes);
}

static double status_bytes(const char *key)
{
  return 1024 * number_in_file("/proc/self/status", key, 0);
}

PetscErrorCode memory_unmapped(MPI_Comm comm, double *bytes)
{
  *bytes = fmin(resource_limit(RLIMIT_AS) - status_bytes("VmSize:"),
                resource_limit(RLIMIT_DATA) - status_bytes("VmData:"));
  return reduce_all(comm, MPI_MIN, 1, bytes);
}

/* Not getrusage, whose peak survives exec and so may be the launcher's. */
PetscErrorCode memory_peak(MPI_Comm comm, double *bytes)
{
  *bytes = status_bytes("VmHWM:");
  return reduce_all(comm, MPI_MAX, 1, bytes);
}

void memory_forget_peak(void)
{
  malloc_trim(0);
  FILE *control = fopen("/proc/self/clear_refs", "w");
  if (!control) return;
  fputs("5", control); /* see proc(5) */
  fclose(control);
}
