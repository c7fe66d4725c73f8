/* Files of one process, and the sections of a file that processes write together. */
#include "io/format.h"
#include "io/output.h"

#include <errno.h>
#include <unistd.h>

PetscErrorCode output_open(const char *path, const char *mode, FILE **out)
{
  *out = fopen(path, mode);
  return *out ? OK : refuse_to_write(path);
}

PetscErrorCode output_close(const char *path, FILE *file)
{
  const bool failed = fflush(file) || ferror(file) || (fsync(fileno(file)) && errno != EINVAL);
  const PetscErrorCode outcome = failed ? refuse_to_write(path) : OK;
  return fclose(file) && !outcome ? refuse_to_write(path) : outcome;
}

PetscErrorCode writer_open(MPI_Comm comm, const char *path, writer *out)
{
  *out = (writer){.comm = comm, .path = path};
  TRY_MPI(MPI_Comm_rank(comm, &out->process));
  return shared_file_create(comm, path, &out->file);
}

PetscErrorCode writer_close(writer *w)
{
  TRY(shared_file_close(w->file));
  return shared_file_publish(w->file);
}

void writer_destroy(writer *w)
{
  shared_file_destroy(&w->file);
}

void writer_put(writer *w, int64_t offset, const void *bytes, int64_t size)
{
  shared_file_put(w->file, w->offset + offset, bytes, size);
}

void writer_header(writer *w, const void *bytes, int64_t size)
{
  if (!w->process) writer_put(w, 0, bytes, size);
  w->offset += size;
}

/* Where printed text goes. Without a writer, it is only counted. */
typedef struct {
  writer *w;
  int64_t offset;
} text_position;

static ssize_t put_text(void *position, const char *bytes, size_t size)
{
  text_position *at = position;
  if (at->w) writer_put(at->w, at->offset, bytes, (int64_t)size);
  at->offset += (int64_t)size;
  return (ssize_t)size;
}

static PetscErrorCode print_at(text_position *at, text_printer print, const void *context)
{
  SCOPED(file_close) FILE *stream = fopencookie(at, "w", (cookie_io_functions_t){.write = put_text});
  ENSURE(stream, "out of memory");
  return print(context, stream);
}

PetscErrorCode writer_text(writer *w, text_printer print, const void *context)
{
  text_position measured = {0}, own = {w, 0};
  int64_t total;
  TRY(print_at(&measured, print, context));
  TRY(sum_counts(w->comm, measured.offset, &own.offset, &total));
  TRY(agree(w->comm, print_at(&own, print, context)));
  w->offset += total;
  return shared_file_pause(w->file);
}
