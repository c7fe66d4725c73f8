/* Reads "tomo:angles=60,span=120" and "256x256". */
#include "gallery/family.h"
#include "matrix/sparse.h"
#include "parallel/random.h"

#include <ctype.h>

/* Keeps every count of entries that a family derives from its size inside 64 bits. */
#define MAX_CELLS 1e14

static PetscErrorCode parse_size(const char *text, recipe *r)
{
  const char *name = r->family->entry.name;
  double cells = 1;
  for (const char *at = text;;) {
    char *end;
    const int64_t length = strtoll(at, &end, 10);
    if (!isdigit((unsigned char)*at) || length < 1 || (*end && *end != 'x'))
      return refuse("the size '%s' is not N or axes such as 256x256, each at least 1", text);
    if (r->axes == r->family->max_axes)
      return refuse("the size '%s' has too many axes: %s takes at most %d", text, name, r->axes);
    r->size[r->axes++] = length;
    cells *= (double)length;
    if (!*end) break;
    at = end + 1;
  }
  return (r->axes == 1 ? cells * cells : cells) > MAX_CELLS ? refuse("the size '%s' is too large", text) : OK;
}

static bool matches(const char *word, size_t word_length, const char *text, size_t length)
{
  return word_length == length && !strncmp(word, text, length);
}

static PetscErrorCode parse_value(const parameter *p, const char *text, size_t length, double *value)
{
  if (p->words) {
    const char *word = p->words;
    for (int position = 0; *word; position++) {
      *value = position;
      const size_t word_length = strcspn(word, "|");
      if (matches(word, word_length, text, length)) return OK;
      word += word_length + (word[word_length] == '|');
    }
    return refuse("%s must be one of %s, not '%.*s'", p->key, p->words, (int)length, text);
  }
  char *end;
  *value = strtod(text, &end);
  if (length && end == text + length && *value >= p->low && *value <= p->high &&
      (!p->whole || *value == floor(*value)))
    return OK;
  return refuse("%s must be a %snumber from %g to %g, not '%.*s'", p->key, p->whole ? "whole " : "", p->low,
                p->high, (int)length, text);
}

static PetscErrorCode parse_setting(const char *text, size_t length, recipe *r)
{
  const size_t key_length = strcspn(text, "=,");
  char known[128] = "";
  for (int i = 0; i < MAX_PARAMETERS && r->family->parameters[i].key; i++) {
    const parameter *p = &r->family->parameters[i];
    if (key_length < length && matches(p->key, strlen(p->key), text, key_length))
      return parse_value(p, text + key_length + 1, length - key_length - 1, &r->value[i]);
    TRY(PetscStrlcat(known, i ? ", " : "key=value for ", sizeof known));
    TRY(PetscStrlcat(known, p->key, sizeof known));
  }
  return refuse("%s has no setting '%.*s': it takes %s", r->family->entry.name, (int)length, text,
                *known ? known : "none");
}

/* NULL past the last. */
static const family *family_at(int index)
{
  static const family *const others[] = {&blur_family,      &tomo_family,     &seismic_family,
                                         &collinear_family, &spectrum_family, &random_family};
  if (index < 0 || index >= INTEGRAL_FAMILIES + LENGTH(others)) return NULL;
  return index < INTEGRAL_FAMILIES ? &integral_families[index] : others[index - INTEGRAL_FAMILIES];
}

tikho_entry gallery_entry(int index)
{
  return family_at(index) ? family_at(index)->entry : (tikho_entry){0};
}

static PetscErrorCode find_family(const char *name, size_t length, const family **f)
{
  char known[256] = "";
  for (int i = 0; (*f = family_at(i)); i++) {
    if (matches((*f)->entry.name, strlen((*f)->entry.name), name, length)) return OK;
    TRY(PetscStrlcat(known, i ? ", " : "", sizeof known));
    TRY(PetscStrlcat(known, (*f)->entry.name, sizeof known));
  }
  return refuse("there is no problem '%.*s': choose from %s", (int)length, name, known);
}

PetscErrorCode recipe_read(const gallery_request *request, recipe *r)
{
  const char *settings = request->name + strcspn(request->name, ":");
  const family *f;
  TRY(find_family(request->name, (size_t)(settings - request->name), &f));
  *r = (recipe){.family = f, .stream = random_stream(request->seed, f->entry.name)};
  for (int i = 0; i < MAX_PARAMETERS; i++) r->value[i] = f->parameters[i].fallback;
  while (*settings) {
    const size_t length = strcspn(++settings, ",");
    TRY(parse_setting(settings, length, r));
    settings += length;
  }
  TRY(parse_size(request->size ? request->size : f->default_size ? f->default_size : "256", r));
  TRY(f->measure ? f->measure(r) : measure_dense(r));
  if (request->stream && r->storage == TIKHO_DENSE) r->storage = TIKHO_STREAMED;
  if (r->storage == TIKHO_SPARSE && r->n > SPARSE_MAX_COLUMNS)
    return refuse("%s is too large: a sparse matrix has at most %d columns", f->entry.name,
                  SPARSE_MAX_COLUMNS);
  return OK;
}
