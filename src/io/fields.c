#include "io/fields.h"

#include <jansson.h>
#include <strings.h>

/* The closing quote of the field that opens at `at`. Inside, a quote is doubled, or escaped as R does. */
static const char *closing_quote(const char *at, const char *end, char delimiter)
{
  bool last;
  for (at++; (at = memchr(at, '"', (size_t)(end - at))); at += at[1] == '"' && at[-1] != '\\' ? 2 : 1)
    if (field_finish(at + 1, delimiter, &last)) return at;
  return NULL;
}

bool field_next(const char **at, const char *end, char delimiter, field *out, bool *last)
{
  const char *begin = skip_padding(*at, delimiter), *stop = begin;
  const bool quoted = *begin == '"';
  if (quoted) {
    stop = closing_quote(begin++, end, delimiter);
    if (!stop) return false;
  } else {
    while (delimiter == ' ' ? !is_space(*stop) : *stop != delimiter && *stop != '\n') stop++;
  }
  *at = field_finish(stop + quoted, delimiter, last);
  while (begin < stop && is_space(*begin)) begin++;
  while (begin < stop && is_space(stop[-1])) stop--;
  *out = (field){begin, stop, quoted};
  return true;
}

static bool is_missing(field f)
{
  static const char *const words[] = {"NA",   "N/A",     "NaN",     "NULL",  "<NA>",  "?",      ".",     "-",
                                      "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"};
  const size_t length = (size_t)(f.end - f.begin);
  for (int k = 0; k < LENGTH(words) && length < 8; k++)
    if (strlen(words[k]) == length && !strncasecmp(f.begin, words[k], length)) return true;
  return false;
}

field_kind field_classify(field f, char delimiter, double *value)
{
  if (f.begin == f.end) return FIELD_EMPTY;
  if (number_parse(f.begin, f.end, '.', value) == f.end ||
      (delimiter != ',' && f.end[-1] != ',' && number_parse(f.begin, f.end, ',', value) == f.end))
    return isnan(*value) ? FIELD_MISSING : FIELD_NUMBER;
  return is_missing(f) ? FIELD_MISSING : FIELD_TEXT;
}

static bool is_utf8(field f)
{
  const char *at = f.begin;
  while (at < f.end && !(*at & 0x80)) at++;
  if (at == f.end) return true;
  json_t *string = json_stringn(at, (size_t)(f.end - at));
  const bool valid = string != NULL;
  json_decref(string);
  return valid;
}

PetscErrorCode field_text(field f, char **text)
{
  RESIZE(*text, 2 * (f.end - f.begin) + 1);
  char *out = *text;
  for (const char *at = f.begin; at < f.end; at++) {
    if (f.quoted && (*at == '"' || *at == '\\') && at + 1 < f.end && at[1] == '"') at++;
    const unsigned char c = (unsigned char)*at;
    if (c == ' ' && at + 1 < f.end && at[1] == '\n') continue; /* what is left of CRLF */
    *out++ = (char)(c < ' ' ? ' ' : c);
  }
  *out = 0;
  if (!is_utf8(f)) latin1_to_utf8(*text);
  return OK;
}

int field_shown_length(field f)
{
  int length = 0;
  while (length < 40 && f.begin + length < f.end && f.begin[length] != '\n') length++;
  return length;
}

bool line_is_comment(const char *at, char delimiter)
{
  at = skip_padding(at, delimiter);
  if (*at != '#' && *at != '%') return false;
  /* Between delimiters, "#12" may well be a value. */
  return delimiter == ' ' ? !is_missing((field){at, at + word_length(at), false})
                          : at[1] == ' ' || at[1] == '\n';
}

bool line_is_empty(const char *at, char delimiter)
{
  while (is_blank(*at) || *at == delimiter || (delimiter != ' ' && at[0] == '"' && at[1] == '"'))
    at += 1 + (*at == '"');
  return *at == '\n';
}
