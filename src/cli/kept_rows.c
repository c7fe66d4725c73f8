/* Between the rows of a table's file and those that --drop-missing kept. */
#include "cli/loader.h"

static double *file_row(const dataset *d, const block *in_file, int64_t kept_row)
{
  return block_row(in_file, (int64_t)d->kept_rows.values[kept_row] - in_file->rows->first);
}

PetscErrorCode kept_rows_select(const dataset *d, const block *all, block *out)
{
  EMPTY_BLOCK(in_file);
  TRY(block_move(all, d->file_rows, &in_file));
  TRY(block_create(d->kept_rows.rows, all->width, out));
  for (int64_t i = 0; i < out->rows->count; i++)
    memcpy(block_row(out, i), file_row(d, &in_file, i), (size_t)out->width * sizeof(double));
  return OK;
}

PetscErrorCode kept_rows_restore(const dataset *d, const block *kept, block *out)
{
  EMPTY_BLOCK(aligned);
  TRY(block_move(kept, d->kept_rows.rows, &aligned));
  TRY(block_create(d->file_rows, kept->width, out));
  for (int64_t i = 0; i < block_local_size(out); i++) out->values[i] = NAN;
  for (int64_t i = 0; i < aligned.rows->count; i++)
    memcpy(file_row(d, out, i), block_row(&aligned, i), (size_t)out->width * sizeof(double));
  return OK;
}
