#include "io/conventions.h"

#include "io/number.h"

#include <fnmatch.h>

bool file_matches(const char *pattern, const char *name)
{
  return !strcmp(pattern, name) || !fnmatch(pattern, name, 0);
}

bool file_list_holds(const file_list *list, const char *name)
{
  for (int k = 0; k < list->count; k++)
    if (file_matches(list->names[k], name)) return true;
  return false;
}

/* Takes the code at *rest, without its padding. *rest is NULL after the last. */
static void next_code(const char **rest, const char **begin, const char **end)
{
  *begin = *rest + strspn(*rest, " ");
  *end = strchrnul(*begin, ',');
  *rest = **end ? *end + 1 : NULL;
  while (*end > *begin && (*end)[-1] == ' ') --*end;
}

PetscErrorCode missing_parse(const char *list, missing_codes *out)
{
  *out = (missing_codes){.list = list};
  for (const char *begin, *end; list;) {
    next_code(&list, &begin, &end);
    if (begin == end) return refuse("expected a code such as -999, or several with commas between them");
    double value;
    if (number_parse(begin, end, '.', &value) != end) continue;
    if (out->count == MAX_CODES) return refuse("at most %d numbers can be codes", MAX_CODES);
    out->numbers[out->count++] = value;
  }
  return OK;
}

bool missing_has_word(const missing_codes *codes, const char *begin, const char *end)
{
  for (const char *rest = codes->list, *first, *last; rest;) {
    next_code(&rest, &first, &last);
    if (last - first == end - begin && !memcmp(first, begin, (size_t)(end - begin))) return true;
  }
  return false;
}
