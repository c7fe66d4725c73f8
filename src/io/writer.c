/* A file that processes write together. */
#include "io/format.h"
#include "io/output.h"

#include <errno.h>
#include <unistd.h>

PetscErrorCode refuse_to_write(const char *path)
{
  return refuse("cannot write %s: %s", path, strerror(errno));
}

static PetscErrorCode open_file(writer *w, const char *mode)
{
  w->file = fopen(w->path, mode);
  return w->file ? OK : refuse_to_write(w->path);
}

PetscErrorCode writer_open(MPI_Comm comm, const char *path, const char *mode, writer *out)
{
  *out = (writer){.comm = comm, .path = path};
  TRY_MPI(MPI_Comm_rank(comm, &out->process));
  TRY(agree(comm, out->process ? OK : open_file(out, mode)));
  const PetscErrorCode outcome = agree(comm, out->file ? OK : open_file(out, "r+"));
  if (outcome) file_close(&out->file);
  return outcome;
}

static void note(writer *w, bool failed)
{
  if (failed && !w->error) w->error = errno ? errno : EIO;
}

PetscErrorCode writer_close(writer *w)
{
  note(w, fflush(w->file) || ferror(w->file) || (fsync(fileno(w->file)) && errno != EINVAL));
  note(w, fclose(w->file));
  w->file = NULL;
  errno = w->error;
  return agree(w->comm, w->error ? refuse_to_write(w->path) : OK);
}

void writer_put(writer *w, int64_t offset, const void *bytes, int64_t size)
{
  if (!size || w->error) return;
  note(w, fseeko(w->file, w->offset + offset, SEEK_SET) || !fwrite(bytes, (size_t)size, 1, w->file));
}

void writer_header(writer *w, const void *bytes, int64_t size)
{
  if (!w->process) writer_put(w, 0, bytes, size);
  w->offset += size;
}

static ssize_t count_only(void *total, const char *bytes, size_t size)
{
  (void)bytes;
  *(int64_t *)total += (int64_t)size;
  return (ssize_t)size;
}

static PetscErrorCode measure(text_printer print, const void *context, int64_t *size)
{
  SCOPED(file_close) FILE *counter = fopencookie(size, "w", (cookie_io_functions_t){.write = count_only});
  ENSURE(counter, "out of memory");
  return print(context, counter);
}

PetscErrorCode writer_text(writer *w, text_printer print, const void *context)
{
  int64_t size = 0, before, total;
  TRY(measure(print, context, &size));
  TRY(sum_counts(w->comm, size, &before, &total));
  note(w, fseeko(w->file, w->offset + before, SEEK_SET));
  if (!w->error) TRY(print(context, w->file));
  w->offset += total;
  return OK;
}
