#include "report/page/write.h"

#include "report/folder.h"

extern const char page_template[]; /* page.html with its style and scripts, from cmake/Page.cmake */

json_t *page_text(const char *text, int longest)
{
  if (!text || strlen(text) <= (size_t)longest) return json_text(text);
  while (longest > 0 && (text[longest] & 0xc0) == 0x80) longest--; /* not inside a UTF-8 character */
  char *cut;
  if (asprintf(&cut, "%.*s...", longest, text) < 0) return json_null();
  json_t *string = json_text(cut);
  free(cut);
  return string;
}

json_t *page_numbers(int64_t count, const double *values, int64_t stride)
{
  json_t *list = json_array();
  for (int64_t i = 0; i < count; i++) json_array_append_new(list, json_finite(values[i * stride]));
  return list;
}

/* No string may close the script, or open a comment in it. */
static int write_in_script(const char *text, size_t size, void *file)
{
  for (size_t i = 0; i < size; i++)
    if (text[i] == '<')
      fputs("\\u003c", file);
    else
      putc_unlocked(text[i], file);
  return 0;
}

PetscErrorCode page_write(const char *path, const char *function, const json_t *data)
{
  static const char marker[] = "/*DATA*/";
  const char *place = strstr(page_template, marker);
  FILE *file = fopen(path, "w");
  if (!file) return refuse_to_write(path);
  fprintf(file, "%.*s%s(", (int)(place - page_template), page_template, function);
  json_dump_callback(data, write_in_script, file, JSON_COMPACT | JSON_REAL_PRECISION(7));
  fprintf(file, ");%s", place + strlen(marker));
  return close_written(file, path);
}
