/* Between the rows of a table's file and those that --drop-missing kept. */
#include "cli/loader.h"

/* Splits the file's rows so that each process has those that it kept. */
static PetscErrorCode cover(const dataset *d, layout **out)
{
  const layout *kept = d->kept_rows.rows;
  int64_t end = kept->count ? (int64_t)d->kept_rows.values[kept->count - 1] + 1 : 0, start = 0;
  if (kept->process == kept->processes - 1) end = d->file_rows;
  TRY_MPI(MPI_Exscan(&end, &start, 1, MPI_INT64_T, MPI_MAX, kept->comm));
  return layout_from_count(kept->comm, kept->process ? max64(0, end - start) : end, out);
}

static double *file_row(const dataset *d, const block *covering, int64_t kept_row)
{
  return block_row(covering, (int64_t)d->kept_rows.values[kept_row] - covering->rows->first);
}

PetscErrorCode kept_rows_select(const dataset *d, const block *all, block *out)
{
  SCOPED(layout_destroy) layout *rows = NULL;
  EMPTY_BLOCK(covering);
  TRY(cover(d, &rows));
  TRY(block_move(all, rows, &covering));
  TRY(block_create(d->kept_rows.rows, all->width, out));
  for (int64_t i = 0; i < out->rows->count; i++)
    memcpy(block_row(out, i), file_row(d, &covering, i), (size_t)out->width * sizeof(double));
  return OK;
}

PetscErrorCode kept_rows_restore(const dataset *d, const block *kept, block *out)
{
  SCOPED(layout_destroy) layout *rows = NULL;
  EMPTY_BLOCK(aligned);
  TRY(cover(d, &rows));
  TRY(block_move(kept, d->kept_rows.rows, &aligned));
  TRY(block_create(rows, kept->width, out));
  for (int64_t i = 0; i < block_local_size(out); i++) out->values[i] = NAN;
  for (int64_t i = 0; i < aligned.rows->count; i++)
    memcpy(file_row(d, out, i), block_row(&aligned, i), (size_t)out->width * sizeof(double));
  return OK;
}
