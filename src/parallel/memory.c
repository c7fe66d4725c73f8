#include "parallel/memory.h"

#include <limits.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

/* Infinite when the file is missing, or says "max". */
static double limit_in_file(const char *hierarchy, const char *cgroup, const char *name)
{
  char path[PATH_MAX], text[32], *end;
  if (snprintf(path, sizeof path, "%s%s/%s", hierarchy, cgroup, name) >= (int)sizeof path) return INFINITY;
  FILE *file = fopen(path, "r");
  if (!file) return INFINITY;
  if (!fgets(text, sizeof text, file)) text[0] = '\0';
  fclose(file);
  const double limit = strtod(text, &end);
  return end == text ? INFINITY : limit;
}

/* Slurm limits the job, some levels above the task; a container sees its own limit at the top. */
static double limit_up_from(const char *hierarchy, char *cgroup, const char *name)
{
  double limit = limit_in_file(hierarchy, cgroup, name);
  for (char *slash; (slash = strrchr(cgroup, '/'));) {
    *slash = '\0';
    limit = fmin(limit, limit_in_file(hierarchy, cgroup, name));
  }
  return limit;
}

double cgroup_memory_limit(const char *membership, const char *mount)
{
  FILE *file = fopen(membership, "r");
  if (!file) return INFINITY;
  char line[PATH_MAX], hierarchy[PATH_MAX];
  double limit = INFINITY;
  while (fgets(line, sizeof line, file)) { /* number:controllers:cgroup; version 2 names no controller */
    char *cgroup = line;
    strsep(&cgroup, ":");
    const char *controllers = strsep(&cgroup, ":");
    if (!cgroup || (*controllers && !strstr(controllers, "memory"))) continue;
    cgroup[strcspn(cgroup, "\n")] = '\0';
    snprintf(hierarchy, sizeof hierarchy, "%s/%s", mount, controllers);
    limit =
        fmin(limit, limit_up_from(hierarchy, cgroup, *controllers ? "memory.limit_in_bytes" : "memory.max"));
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
  const double shared = fmin(installed, cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
  *bytes = fmin(shared / neighbours, fmin(resource_limit(RLIMIT_AS), resource_limit(RLIMIT_DATA)));
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, bytes, 1, MPI_DOUBLE, MPI_MIN, comm));
  return OK;
}

/* A line of /proc/self/status, or 0. */
static double status_bytes(const char *key)
{
  FILE *status = fopen("/proc/self/status", "r");
  double bytes = 0;
  for (char line[256]; status && fgets(line, sizeof line, status);)
    if (strncmp(line, key, strlen(key)) == 0) bytes = 1024 * strtod(line + strlen(key), NULL);
  if (status) fclose(status);
  return bytes;
}

PetscErrorCode memory_unmapped(MPI_Comm comm, double *bytes)
{
  *bytes = fmin(resource_limit(RLIMIT_AS) - status_bytes("VmSize:"),
                resource_limit(RLIMIT_DATA) - status_bytes("VmData:"));
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, bytes, 1, MPI_DOUBLE, MPI_MIN, comm));
  return OK;
}

/* Not getrusage, whose peak survives exec and so may be the launcher's. */
PetscErrorCode memory_peak(MPI_Comm comm, double *bytes)
{
  *bytes = status_bytes("VmHWM:");
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, bytes, 1, MPI_DOUBLE, MPI_MAX, comm));
  return OK;
}

void memory_forget_peak(void)
{
  malloc_trim(0);
  FILE *control = fopen("/proc/self/clear_refs", "w");
  if (!control) return;
  fputs("5", control); /* see proc(5) */
  fclose(control);
}
