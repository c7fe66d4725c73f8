/* tikho bench: the cases that the lists of a request make, solved side by side by groups of processes. */
#include "cli/commands.h"
#include "cli/resume.h"
#include "cli/watch.h"
#include "parallel/groups.h"
#include "parallel/memory.h"
#include "study/study.h"

enum { MOST_CASES = 1000000 };

static const folder_kind BENCH_FOLDER = {
    "bench.json", (const char *const[]){"bench.csv", "report.html", NULL}, "bench.partial"};

typedef struct {
  MPI_Comm comm;
  const request *request;
  watch watch;
  folder results;
  study study;
  int suggested_processes; /* the most for any case */

  study_case current;  /* whose problem is loaded, if loaded_problem.problem.A is set */
  preflight preflight; /* of that case */
  loaded_problem loaded;
  tikho_solver *solver;
  bool stalled; /* resumed, and stopped without one more case */
} bench;

/* Splits at commas, but not at those between the parameters of NAME:key=value,key=value. */
static PetscErrorCode split_list(bench *b, factor f, const char *text)
{
  const char **names;
  int count = 1;
  NEW(names, text ? strlen(text) + 1 : 1);
  TRY(PetscStrallocpy(text, &b->study.lists[f].text));
  names[0] = b->study.lists[f].text;
  for (char *c = b->study.lists[f].text; c && (c = strchr(c, ',')); c++) {
    if (c[1 + strcspn(c + 1, ",:=")] == '=') continue;
    *c = '\0';
    names[count++] = c + 1;
  }
  b->study.lists[f].names = names;
  b->study.lists[f].count = count;
  return OK;
}

/* The rules that need the deviation of the noise are told what was added. */
static bool needs_added_noise(const request *r)
{
  const char *rule = r->solver.rule;
  const bool needs = rule && (!strcmp(rule, "discrepancy") || !strcmp(rule, "upre"));
  return needs && r->noise_level > 0 && !request_has(r, "noise-std") && !r->sigma;
}

static request case_request(const bench *b, const study_case *c)
{
  request r = *b->request;
  r.gallery.name = c->names[PROBLEMS];
  r.gallery.size = c->names[SIZES];
  r.solver.method = c->names[METHODS];
  r.solver.rule = c->names[RULES];
  r.processes = 0;
  if (needs_added_noise(&r)) r.solver.noise_std = 1; /* any will do for the plan */
  return r;
}

/* Refuses a case that cannot be solved, without solving it. */
static PetscErrorCode check_case(bench *b, study_case c)
{
  request r = case_request(b, &c);
  preflight f;
  r.processes = b->request->processes;
  TRY(preflight_create(b->comm, &r, &f));
  const int suggested = f.outline.m ? f.plan.suggested_processes : f.outline.processes;
  b->suggested_processes = PetscMax(b->suggested_processes, suggested);
  return OK;
}

/* A misspelt name fails all its cases, whereas a rule that one route cannot serve fails only some. */
static PetscErrorCode check_name(bench *b, factor f, const char *name)
{
  PetscErrorCode outcome = TIKHO_ERR_INPUT;
  for (int64_t i = 0; outcome == TIKHO_ERR_INPUT && i < b->study.cases; i += b->study.draws) {
    const study_case c = study_case_at(&b->study, i);
    if (c.names[f] == name) outcome = check_case(b, c);
  }
  return outcome;
}

static PetscErrorCode check_cases(bench *b)
{
  const study *s = &b->study;
  for (factor f = 0; f < FACTORS; f++)
    for (int i = 0; i < s->lists[f].count; i++) TRY(check_name(b, f, s->lists[f].names[i]));
  for (int64_t i = 0; i < s->cases; i += s->draws) {
    const PetscErrorCode outcome = check_case(b, study_case_at(s, i));
    if (outcome != TIKHO_ERR_INPUT) TRY(outcome);
  }
  return OK;
}

static PetscErrorCode release(bench *b)
{
  TRY(tikho_destroy(&b->solver));
  TRY(loaded_problem_destroy(&b->loaded));
  b->loaded = (loaded_problem){0};
  return OK;
}

/* Keeps the last case's problem when it serves this one too. */
static PetscErrorCode load_case(bench *b, MPI_Comm comm, const request *r, const study_case *c)
{
  preflight f;
  TRY(tikho_destroy(&b->solver));
  TRY(preflight_create(comm, r, &f));
  const bool loaded = b->loaded.problem.A && b->preflight.stream == f.stream &&
                      b->current.names[PROBLEMS] == c->names[PROBLEMS] &&
                      b->current.names[SIZES] == c->names[SIZES];
  b->current = *c;
  b->preflight = f;
  if (!loaded) TRY(release(b));
  memory_forget_peak();
  const PetscErrorCode outcome = loaded ? OK : problem_load(&f, READ_VALUES, &b->loaded);
  if (outcome == TIKHO_ERR_INPUT) TRY(release(b));
  TRY(outcome);
  return loaded_problem_draw_noise(r, r->gallery.seed + (uint64_t)c->draw, &b->loaded);
}

/* A stopped case starts again, so that its times are those of one run. */
static tikho_action stop_on_signal(const tikho_progress *progress, void *context)
{
  bench *b = context;
  (void)progress;
  watch_show(&b->watch, "cases", 0, (double)b->current.index / (double)b->study.cases);
  return watch_signalled() ? TIKHO_STOP : TIKHO_CONTINUE;
}

/* The run lasts until the next case is loaded. */
static PetscErrorCode solve_case(bench *b, MPI_Comm comm, const study_case *c, run *out)
{
  int stop = watch_signalled();
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_MAX, comm));
  if (stop) return TIKHO_STOPPED;

  const request r = case_request(b, c);
  const double start = MPI_Wtime();
  TRY(load_case(b, comm, &r, c));
  const double loaded = MPI_Wtime();
  TRY(preflight_confirm(&b->preflight, &b->loaded));
  tikho_options options = b->preflight.options;
  options.monitor = stop_on_signal;
  options.monitor_context = b;
  if (needs_added_noise(&r)) options.noise_std = b->loaded.added_noise_std;
  const tikho_result *result;
  TRY(tikho_create(&b->loaded.problem, &options, &b->solver));
  TRY(tikho_sweep(b->solver, &r.grid, &result));

  *out = loaded_problem_run(&r, &b->loaded, result);
  out->seconds.read = loaded - start;
  out->seconds.total = MPI_Wtime() - start;
  return memory_peak(comm, &out->peak_bytes);
}

/* Each round deals one case to each group. The deal turns, so that no group gets one method every time. A
 * refused case gets a row too. */
static PetscErrorCode solve_share(bench *b, const group *g, int64_t count, const int64_t *pending)
{
  int processes;
  TRY_MPI(MPI_Comm_size(g->comm, &processes));
  for (int64_t round = 0; round * g->count < count; round++) {
    const int64_t place = round * g->count + (g->index + round) % g->count;
    if (place >= count) break;
    const study_case c = study_case_at(&b->study, pending[place]);
    run finished;
    const PetscErrorCode outcome = solve_case(b, g->comm, &c, &finished);
    if (outcome != TIKHO_ERR_INPUT) TRY(outcome);
    TRY(agree(g->comm,
              g->leader ? study_append(&b->study, g->index, &c, processes, outcome ? NULL : &finished) : OK));
  }
  return OK;
}

static PetscErrorCode solve_pending(bench *b, int64_t groups)
{
  int64_t count;
  SCRATCH(int64_t, pending, b->study.cases);
  groups = min64(groups, b->study.cases);
  TRY(study_pending(b->comm, &b->study, groups, pending, &count));
  group g;
  TRY(group_create(b->comm, groups, &g));
  const PetscErrorCode outcome = solve_share(b, &g, count, pending);
  if (is_fault(outcome)) return outcome;
  int stopped = outcome == TIKHO_STOPPED;
  TRY(release(b));
  TRY(group_destroy(&g));
  TRY(agree(b->comm, stopped ? OK : outcome));
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &stopped, 1, MPI_INT, MPI_MAX, b->comm));
  if (!stopped) return OK;
  int64_t left;
  TRY(study_pending(b->comm, &b->study, groups, pending, &left));
  b->stalled = b->request->resume && b->results.interrupted && left == count;
  return TIKHO_STOPPED;
}

static PetscErrorCode describe_study(bench *b, int processes)
{
  const request *r = b->request;
  b->study = (study){.command = r->line, .input = r->operands[0], .draws = max64(1, r->draws)};
  const char *lists[FACTORS] = {r->gallery.name, r->gallery.size, r->solver.method, r->solver.rule};
  double cases = (double)b->study.draws;
  for (factor f = 0; f < FACTORS; f++) {
    TRY(split_list(b, f, lists[f]));
    cases *= b->study.lists[f].count;
  }
  if (cases > MOST_CASES)
    return refuse("the lists and --draws make %.0f cases, and the limit is %d", cases, MOST_CASES);
  b->study.cases = (int64_t)cases;
  if (r->draws > 1 && r->noise_level == 0) return refuse("--draws needs a positive --noise-level");
  if (r->processes > processes)
    return refuse("--processes asks for %" PRId64 " for each case, and the job has %d", r->processes,
                  processes);
  return OK;
}

static PetscErrorCode write_results(bench *b)
{
  const bool first = is_first_process(b->comm);
  const int64_t cases = b->study.cases;
  TRY(agree(b->comm, first ? study_report(&b->study, &b->results) : OK));
  json_t *manifest = json_pack("{so sI}", "command", json_text(b->request->line), "cases", (json_int_t)cases);
  TRY(folder_commit(&b->results, manifest));
  watch_clear(&b->watch);
  if (first)
    printf("cases    %" PRId64 ", in %s/bench.csv\nreport   %s/report.html\n", cases, b->results.path,
           b->results.path);
  return OK;
}

/* Every case reads the same files, so the first case that can be loaded stands for all. */
static PetscErrorCode record_study_inputs(bench *b)
{
  if (!request_reads_files(b->request)) return OK;
  PetscErrorCode outcome = TIKHO_ERR_INPUT;
  for (int64_t i = 0; outcome == TIKHO_ERR_INPUT && i < b->study.cases; i += b->study.draws) {
    const study_case c = study_case_at(&b->study, i);
    const request r = case_request(b, &c);
    outcome = load_case(b, b->comm, &r, &c);
    if (outcome == OK) outcome = record_inputs(&r, &b->loaded, &b->results);
    if (!is_fault(outcome)) TRY(release(b));
  }
  return outcome;
}

static PetscErrorCode work(bench *b)
{
  const request *r = b->request;
  bool finished;
  int processes;
  TRY_MPI(MPI_Comm_size(b->comm, &processes));
  TRY(describe_study(b, processes));
  TRY(claim_results(b->comm, r, &BENCH_FOLDER, &b->results, &finished));
  if (!finished) TRY(check_cases(b));
  TRY(record_study_inputs(b));
  if (finished) return confirm_finished(&b->results, "the input files");
  TRY(study_open(&b->study, &b->results, r->fingerprint, r->resume));
  TRY(solve_pending(b, processes / (r->processes ? r->processes : b->suggested_processes)));
  return write_results(b);
}

PetscErrorCode command_bench(MPI_Comm comm, const request *r)
{
  bench b = {.comm = comm, .request = r, .suggested_processes = 1};
  watch_start(comm, r, &b.watch);
  const PetscErrorCode outcome = work(&b);
  watch_clear(&b.watch);
  if (outcome == TIKHO_STOPPED) say_how_to_resume(r, &b.results, b.stalled);
  folder_release(&b.results);
  for (factor f = 0; f < FACTORS; f++) {
    FREE(b.study.lists[f].text);
    FREE(b.study.lists[f].names);
  }
  return b.stalled ? STALLED : outcome;
}
