#include "report/json.h"

#include "io/source.h"

#include <errno.h>

json_t *json_text(const char *text)
{
  char *converted = text ? malloc(2 * strlen(text) + 1) : NULL;
  if (!converted) return json_null();
  decode_name(text, converted);
  json_t *string = json_string(converted);
  free(converted);
  return string ? string : json_null();
}

json_t *json_finite(double value)
{
  return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_excerpt(const char *text, int longest)
{
  if (!text || strlen(text) <= (size_t)longest) return json_text(text);
  while (longest > 0 && (text[longest] & 0xc0) == 0x80) longest--; /* not inside a UTF-8 character */
  char *cut;
  if (asprintf(&cut, "%.*s...", longest, text) < 0) return json_null();
  json_t *string = json_text(cut);
  free(cut);
  return string;
}

json_t *json_numbers(int64_t count, const double *values, int64_t stride)
{
  json_t *list = json_array();
  for (int64_t i = 0; i < count; i++) json_array_append_new(list, json_finite(values[i * stride]));
  return list;
}

json_t *json_point(tikho_point point)
{
  return json_pack("{so so so}", "alpha", json_finite(point.alpha), "rank",
                   point.rank == TIKHO_UNSET ? json_null() : json_integer(point.rank), "steps",
                   point.steps == TIKHO_UNSET ? json_null() : json_integer(point.steps));
}

json_t *json_shape(const int64_t shape[3])
{
  json_t *list = json_array();
  for (int axis = 0; axis < 3 && shape[axis]; axis++) json_array_append_new(list, json_integer(shape[axis]));
  return list;
}

file_path path_join(const char *directory, const char *name)
{
  file_path path;
  snprintf(path.text, sizeof path.text, "%s/%s", directory, name);
  return path;
}

PetscErrorCode manifest_read(const char *directory, const char *name, json_t **out)
{
  const file_path joined = path_join(directory, name);
  const char *path = joined.text;
  FILE *file = fopen(path, "r");
  if (!file) return refuse("%s holds no finished results: %s: %s", directory, name, strerror(errno));
  json_error_t error;
  *out = json_loadf(file, 0, &error);
  fclose(file);
  if (!*out) return refuse("%s, line %d: damaged, or not written by tikho: %s", path, error.line, error.text);

  const json_t *version = json_object_get(*out, "format_version");
  if (!json_is_integer(version) || !json_is_array(json_object_get(*out, "files")))
    return refuse("%s was not written by tikho", path);
  if (json_integer_value(version) < FORMAT_VERSION || json_integer_value(version) > FORMAT_WITH_COVARIATES)
    return refuse("%s has format version %lld, and this tikho reads versions up to %d", path,
                  (long long)json_integer_value(version), FORMAT_WITH_COVARIATES);
  return OK;
}
