#include "parallel/memory.h"
#include "support/harness.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Writes a scratch file, and the folders above it, before any process goes on. */
static void put(const char *name, const char *text)
{
  int process;
  MPI_Comm_rank(WORLD, &process);
  MPI_Barrier(WORLD);
  if (process == 0) {
    char *path = strdup(scratch_path(name));
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
      *slash = '\0';
      mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", name);
    free(path);
  }
  MPI_Barrier(WORLD);
}

static double limit_for(const char *membership)
{
  put("membership", membership);
  return cgroup_memory_limit(scratch_path("membership"), scratch_path("cgroup"));
}

TEST(the_tightest_ancestor_limits_a_cgroup_of_either_version)
{
  put("cgroup/job/memory.max", "4000\n");
  put("cgroup/job/step/memory.max", "9000\n");
  put("cgroup/job/step/task/memory.max", "max\n");
  put("cgroup/memory/memory.limit_in_bytes", "7000\n");
  put("cgroup/memory/job/memory.limit_in_bytes", "3000\n");
  NEAR(limit_for("0::/job/step/task\n"), 4000, 0);
  NEAR(limit_for("5:cpu:/other\n4:memory:/job/step\n0::/\n"), 3000, 0);
  NEAR(limit_for("4:memory:/outside/the/container\n"), 7000, 0);
  CHECK(isinf(limit_for("5:cpu:/job\n0::/other\nnonsense\n")), "found a limit");
}

TEST(processes_share_a_node_on_any_communicator_and_the_least_resource_limit_holds_for_all)
{
  int process, processes;
  double alone, shared;
  MPI_Comm_rank(WORLD, &process);
  MPI_Comm_size(WORLD, &processes);
  MUST(memory_budget(PETSC_COMM_SELF, &alone));
  MUST(memory_budget(WORLD, &shared));
  const double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
  CHECK(shared > 0 && shared <= installed / processes, "%g of %g bytes", shared, installed);
  NEAR(alone, shared, 1);
#ifndef __SANITIZE_ADDRESS__ /* whose shadow memory exceeds any limit */
  double limited;
  struct rlimit usual;
  getrlimit(RLIMIT_DATA, &usual);
  if (process == processes - 1)
    setrlimit(RLIMIT_DATA, &(struct rlimit){(rlim_t)shared - 4096, usual.rlim_max});
  MUST(memory_budget(WORLD, &limited));
  setrlimit(RLIMIT_DATA, &usual);
  NEAR(limited, shared - 4096, 1);
#endif
}

/* The MiB of a process, in an environment that has only the variables NAME=VALUE of a list. */
#define BUDGET_UNDER(...) budget_under((char *[]){__VA_ARGS__, NULL})

static double budget_under(char **variables)
{
  char **usual = environ;
  double bytes;
  environ = variables;
  MUST(memory_budget(PETSC_COMM_SELF, &bytes));
  environ = usual;
  return bytes / (1 << 20);
}

TEST(slurm_grants_memory_by_the_node_or_by_the_usable_cpu)
{
  NEAR(BUDGET_UNDER("SLURM_MEM_PER_NODE=600"), 600, 0);
  NEAR(BUDGET_UNDER("SLURM_MEM_PER_NODE=0"), BUDGET_UNDER("OTHER=1"), 0);
  NEAR(BUDGET_UNDER("SLURM_MEM_PER_CPU=100"), BUDGET_UNDER("OTHER=1"), 0); /* salloc, on the login node */
  NEAR(BUDGET_UNDER("SLURM_MEM_PER_CPU=100", "SLURM_CPUS_ON_NODE=4", "SLURM_JOB_CPUS_PER_NODE=4(x2)"), 400,
       0);
  /* A step on a part of the job. */
  NEAR(BUDGET_UNDER("SLURM_MEM_PER_CPU=100", "SLURM_CPUS_ON_NODE=2", "SLURM_JOB_CPUS_PER_NODE=8"), 200, 0);
  /* Two tasks of two cores here, each core with an idle hyper-thread. */
  NEAR(BUDGET_UNDER("SLURM_MEM_PER_CPU=100", "SLURM_CPUS_ON_NODE=8", "SLURM_JOB_CPUS_PER_NODE=4,2",
                    "SLURM_CPUS_PER_TASK=2", "SLURM_STEP_TASKS_PER_NODE=2,1", "SLURM_NODEID=0"),
       200, 0);
}

TEST(the_innermost_launcher_tells_how_many_share_the_node)
{
  char *memory = "SLURM_MEM_PER_NODE=600", *step = "SLURM_STEP_TASKS_PER_NODE=2(x3),5,6(x10)";
  NEAR(BUDGET_UNDER(memory, step, "SLURM_NODEID=2"), 300, 0);
  NEAR(BUDGET_UNDER(memory, step, "SLURM_NODEID=3"), 120, 0);
  NEAR(BUDGET_UNDER(memory, step, "SLURM_NODEID=13"), 100, 0);
  NEAR(BUDGET_UNDER(memory, step, "SLURM_NODEID=14"), 600, 0);
  NEAR(BUDGET_UNDER(memory, "SLURM_STEP_TASKS_PER_NODE=(x,"), 600, 0);
  NEAR(BUDGET_UNDER(memory, step, "OMPI_COMM_WORLD_LOCAL_SIZE=4"), 150, 0);
  NEAR(BUDGET_UNDER(memory, step, "MPI_LOCALNRANKS=3"), 200, 0);
}

TEST(the_peak_remembers_released_memory_until_told_not_to)
{
  const size_t size = 64 << 20;
  double before, after;
  MUST(memory_peak(WORLD, &before));
  void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  CHECK(pages != MAP_FAILED && munmap(pages, size) == 0, "cannot map");
  MUST(memory_peak(WORLD, &after));
  NEAR(after - before, (double)size, 0.25 * (double)size);
  memory_forget_peak();
  MUST(memory_peak(WORLD, &after));
  NEAR(after, before, 0.25 * (double)size);
}

TESTS(CASE(the_tightest_ancestor_limits_a_cgroup_of_either_version),
      CASE(processes_share_a_node_on_any_communicator_and_the_least_resource_limit_holds_for_all),
      CASE(slurm_grants_memory_by_the_node_or_by_the_usable_cpu),
      CASE(the_innermost_launcher_tells_how_many_share_the_node),
      CASE(the_peak_remembers_released_memory_until_told_not_to))
