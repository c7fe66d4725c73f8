#include "cli/resume.h"

#include "matrix/given.h"
#include "parallel/random.h"

PetscErrorCode claim_results(MPI_Comm comm, const request *r, const folder_kind *kind, folder *f,
                             bool *finished)
{
  *finished = false;
  TRY(folder_claim(comm, r->out, kind, r->fingerprint, f));
  if (r->overwrite || (r->resume && f->interrupted)) return OK;
  if (f->interrupted)
    return refuse("%s holds a checkpoint: --resume continues from it, and --overwrite starts again", f->path);
  if (!r->resume || !f->finished) return folder_require_unfinished(f);
  if (!f->same_request)
    return refuse("%s holds a finished run with other inputs or options; --overwrite replaces it", f->path);
  *finished = true;
  return OK;
}

bool request_reads_files(const request *r)
{
  request bearing = *r; /* on the results */
  bearing.start = NULL;
  return r->use_svd || request_files(&bearing, (const char *[MAX_FILES]){0});
}

PetscErrorCode record_inputs(const request *r, const loaded_problem *in, folder *f)
{
  if (f->inputs || !request_reads_files(r)) return OK;
  const dataset *table = &in->data;
  TRY(given_digest(&in->problem, &f->inputs));
  for (int64_t j = 0; table->column_names && j < table->outline.n; j++)
    f->inputs = random_stream(f->inputs, table->column_names[j]);
  for (int64_t t = 0; table->target_names && t < table->target_count; t++)
    f->inputs = random_stream(f->inputs, table->target_names[t]);
  for (const aside *a = table->asides; a < table->asides + MAX_ASIDES; a++)
    for (int64_t k = 0; k < a->name_count; k++) f->inputs = random_stream(f->inputs, a->names[k]);
  return OK;
}

PetscErrorCode require_same_inputs(const folder *f)
{
  if (!f->earlier_inputs || f->earlier_inputs == f->inputs) return OK;
  return refuse("%s holds finished results of other inputs: an input file has changed since; --overwrite "
                "replaces them",
                f->path);
}

PetscErrorCode confirm_finished(const folder *f, const char *unchecked)
{
  TRY(require_same_inputs(f));
  if (!is_first_process(f->comm)) return OK;
  printf("%s is already finished\n", f->path);
  if (f->inputs && !f->earlier_inputs && unchecked)
    fprintf(stderr,
            "warning: %s is from tikho 0.1.0, so it cannot be told whether %s have changed; if they "
            "have, use --overwrite\n",
            f->path, unchecked);
  return OK;
}

void say_how_to_resume(const request *r, const folder *f, bool stalled)
{
  if (!is_first_process(f->comm)) return;
  if (stalled)
    fprintf(
        stderr,
        "tikho: stopped, and made no progress since the last attempt: the next step takes longer than this "
        "one had. %s keeps the earlier work; --resume with more time or more processes\n",
        f->path);
  else
    fprintf(stderr, "tikho: stopped; the same command with --resume%s%s continues\n", r->out ? "" : " --out ",
            r->out ? "" : f->path);
}
