#include "study/journal.h"

#include "parallel/groups.h"
#include "report/folder.h"
#include "report/page/write.h"
#include "store/store.h"

int64_t study_case_count(const study *s)
{
  int64_t count = s->draws;
  for (factor f = 0; f < FACTORS; f++) count *= s->lists[f].count;
  return count;
}

study_case study_case_at(const study *s, int64_t index)
{
  study_case c = {.index = index, .draw = index % s->draws};
  index /= s->draws;
  for (int f = FACTORS - 1; f >= 0; index /= s->lists[f--].count)
    c.names[f] = s->lists[f].names[index % s->lists[f].count];
  return c;
}

/* A misspelt name fails all its cases, whereas a rule that one route cannot serve fails only some. */
static PetscErrorCode check_name(MPI_Comm comm, const study *s, factor f, const char *name,
                                 const bool *refused)
{
  study_case last = {0};
  for (int64_t i = 0; i < study_case_count(s) / s->draws; i++) {
    const study_case c = study_case_at(s, i * s->draws);
    if (c.names[f] != name) continue;
    if (!refused[i]) return OK;
    last = c;
  }
  return s->check(s->context, comm, &last, &(int){0});
}

PetscErrorCode study_check(MPI_Comm comm, const study *s, int *suggested_processes)
{
  const int64_t count = study_case_count(s) / s->draws;
  SCRATCH(bool, refused, count);
  *suggested_processes = 1;
  for (int64_t i = 0; i < count; i++) {
    const study_case c = study_case_at(s, i * s->draws);
    int suggested = 1;
    const PetscErrorCode outcome = s->check(s->context, comm, &c, &suggested);
    refused[i] = outcome == TIKHO_ERR_INPUT;
    if (!refused[i]) TRY(outcome);
    *suggested_processes = PetscMax(*suggested_processes, suggested);
  }
  for (factor f = 0; f < FACTORS; f++)
    for (int i = 0; i < s->lists[f].count; i++) TRY(check_name(comm, s, f, s->lists[f].names[i], refused));
  return OK;
}

PetscErrorCode study_open(MPI_Comm comm, const char *journal_path, const char *checkpoint,
                          uint64_t fingerprint, uint64_t inputs, bool resume)
{
  store *file = NULL;
  if (resume) TRY(store_open(comm, checkpoint, &file));
  if (file) {
    const bool inputs_unknown = inputs && store_version(file) == 1; /* release 0.1.0 left them out */
    const PetscErrorCode same = store_require(file, inputs_unknown ? fingerprint : fingerprint + inputs);
    if (!same && inputs_unknown && is_first_process(comm))
      fprintf(stderr, "warning: this study was begun by tikho 0.1.0, so it cannot be told whether the input "
                      "files have changed; if they have, use --overwrite without --resume\n");
    TRY(store_destroy(&file));
    return same;
  }

  TRY(agree(comm, is_first_process(comm) ? journal_create(journal_path) : OK));
  TRY(store_create(comm, checkpoint, fingerprint + inputs, &file));
  const PetscErrorCode outcome = store_commit(file);
  TRY(store_destroy(&file));
  return outcome;
}

static PetscErrorCode list_pending(const study *s, const char *journal_path, int64_t *pending, int64_t *count)
{
  SCOPED(journal_destroy) journal j = {0};
  TRY(journal_read(journal_path, study_case_count(s), &j));
  for (int64_t i = 0; i < study_case_count(s); i++)
    if (!j.rows[i]) pending[(*count)++] = i;
  return OK;
}

static PetscErrorCode run_case(const study *s, const group *g, int64_t index, const char *journal_path)
{
  const study_case c = study_case_at(s, index);
  int processes;
  run finished;
  TRY_MPI(MPI_Comm_size(g->comm, &processes));
  const PetscErrorCode outcome = s->solve(s->context, g->comm, &c, &finished);
  if (outcome != TIKHO_ERR_INPUT) TRY(outcome);
  return agree(g->comm,
               g->leader ? journal_append(journal_path, s, &c, processes, outcome ? NULL : &finished) : OK);
}

/* Each round deals one case to each group. The deal turns, so that no group gets one method every time. */
static PetscErrorCode run_share(const study *s, const group *g, int64_t count, const int64_t *pending,
                                const char *journal_path)
{
  for (int64_t round = 0; round * g->count < count; round++) {
    const int64_t place = round * g->count + (g->index + round) % g->count;
    if (place < count) TRY(run_case(s, g, pending[place], journal_path));
  }
  return OK;
}

PetscErrorCode study_run(MPI_Comm comm, const study *s, int64_t group_size, const char *journal_path)
{
  int processes;
  int64_t count = 0;
  SCRATCH(int64_t, pending, study_case_count(s));
  TRY(agree(comm, is_first_process(comm) ? list_pending(s, journal_path, pending, &count) : OK));
  TRY_MPI(MPI_Bcast(&count, 1, MPI_INT64_T, 0, comm));
  TRY_MPI(MPI_Bcast(pending, (int)count, MPI_INT64_T, 0, comm));

  group g;
  TRY_MPI(MPI_Comm_size(comm, &processes));
  TRY(group_create(comm, min64(processes / group_size, study_case_count(s)), &g));
  const PetscErrorCode outcome = run_share(s, &g, count, pending, journal_path);
  int stopped = outcome == TIKHO_STOPPED;
  if (!stopped && outcome != TIKHO_ERR_INPUT) TRY(outcome);
  TRY(s->release(s->context));
  TRY(group_destroy(&g));
  TRY(agree(comm, stopped ? OK : outcome));
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &stopped, 1, MPI_INT, MPI_MAX, comm));
  return stopped ? TIKHO_STOPPED : OK;
}

PetscErrorCode study_report(const study *s, const char *journal_path, const char *table_path,
                            const char *page_path)
{
  SCOPED(journal_destroy) journal j = {0};
  TRY(journal_read(journal_path, study_case_count(s), &j));
  json_auto_t *page = json_pack("{so s[s]}", "command", json_text(s->command), "lines", JOURNAL_HEADER);
  for (int64_t i = 0; i < study_case_count(s); i++)
    if (!j.rows[i])
      return refuse("%s has lost the row of case %" PRId64 "; --resume solves it again", journal_path, i);

  FILE *table = fopen(table_path, "w");
  if (!table) return refuse_to_write(table_path);
  fprintf(table, "%s\n", JOURNAL_HEADER);
  for (int64_t i = 0; i < study_case_count(s); i++) {
    fprintf(table, "%s\n", j.rows[i]);
    json_array_append_new(json_object_get(page, "lines"), json_text(j.rows[i]));
  }
  TRY(close_written(table, table_path));
  return page_write(page_path, "showStudy", page);
}
