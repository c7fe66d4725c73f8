#include "cli/resume.h"

PetscErrorCode claim_results(MPI_Comm comm, const request *r, const folder_kind *kind, folder *f, bool *done)
{
  *done = false;
  TRY(folder_claim(comm, r->out, kind, r->fingerprint, f));
  if (r->overwrite || (r->resume && f->interrupted)) return OK;
  if (f->interrupted)
    return refuse("%s holds a checkpoint: --resume continues from it, and --overwrite starts again", f->path);
  if (!r->resume || !f->finished) return folder_require_unfinished(f);
  if (!f->same_request)
    return refuse("%s holds a finished run with other inputs or options; --overwrite replaces it", f->path);
  *done = true;
  if (is_first_process(comm)) printf("%s is already finished\n", f->path);
  return OK;
}

void say_how_to_resume(const request *r, const folder *f)
{
  if (is_first_process(f->comm))
    fprintf(stderr, "tikho: stopped; the same command with --resume%s%s continues\n", r->out ? "" : " --out ",
            r->out ? "" : f->path);
}
