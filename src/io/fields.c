#include "io/fields.h"

#include "io/source.h"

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

bool field_is_digits(field f)
{
  const char *at = f.begin;
  while (at < f.end && is_digit(*at)) at++;
  return at > f.begin && at == f.end;
}

const char *field_mark(field f)
{
  const char *comma = memchr(f.begin, ',', (size_t)(f.end - f.begin));
  return comma ? comma : memchr(f.begin, '.', (size_t)(f.end - f.begin));
}

/* Whether the sign and one to three digits lead up to `mark`. */
static bool leads_to_thousands(field f, const char *mark)
{
  const char *digits = f.begin + (*f.begin == '-' || *f.begin == '+');
  return mark - digits <= 3 && *digits != '0' && field_is_digits((field){digits, mark, false});
}

/* Whether the mark and three digits stand at `at`. */
static bool is_group(field f, const char *at, const char *mark)
{
  const int length = (int)strlen(mark);
  return f.end - at >= length + 3 && !memcmp(at, mark, (size_t)length) &&
         field_is_digits((field){at + length, at + length + 3, false});
}

bool field_is_grouped(field f, const char *mark)
{
  return f.end - mark == 4 && leads_to_thousands(f, mark) && field_is_digits((field){mark + 1, f.end, false});
}

/* Thousands are parted by the mark that is not decimal, by apostrophes, or by spaces, which spreadsheets
 * write as no-break spaces. */
static bool parse_grouped(field f, char decimal, double *value)
{
  const char *const marks[] = {decimal == '.' ? "," : ".", "'", " ", "\u00a0", "\u202f", "\xa0"};
  char plain[64];
  const char *at = f.begin + 1;
  while (at < f.end && is_digit(*at)) at++;
  int k = 0;
  while (k < LENGTH(marks) && !is_group(f, at, marks[k])) k++;
  if (k == LENGTH(marks) || f.end - f.begin > (int)sizeof plain || !leads_to_thousands(f, at)) return false;
  char *out = mempcpy(plain, f.begin, (size_t)(at - f.begin));
  for (; is_group(f, at, marks[k]); at += strlen(marks[k]) + 3) out = mempcpy(out, at + strlen(marks[k]), 3);
  if (at < f.end && *at != decimal) return false;
  out = mempcpy(out, at, (size_t)(f.end - at));
  return number_parse(plain, out, decimal, value) == out;
}

static bool parse_field(field f, const dialect *d, double *value)
{
  if (d->decimal)
    return number_parse(f.begin, f.end, d->decimal, value) == f.end || parse_grouped(f, d->decimal, value);
  return number_parse(f.begin, f.end, '.', value) == f.end ||
         (d->delimiter != ',' && f.end[-1] != ',' && number_parse(f.begin, f.end, ',', value) == f.end);
}

field_kind field_classify(field f, const dialect *d, double *value)
{
  if (f.begin == f.end) return FIELD_EMPTY;
  if (parse_field(f, d, value)) return isnan(*value) ? FIELD_MISSING : FIELD_NUMBER;
  return is_missing(f) || missing_has_word(d->missing, f.begin, f.end) ? FIELD_MISSING : FIELD_TEXT;
}

PetscErrorCode field_text(field f, char **text)
{
  const int64_t room = 2 * (f.end - f.begin) + 1;
  RESIZE(*text, 2 * room);
  char *unquoted = *text + room, *out = unquoted;
  for (const char *at = f.begin; at < f.end; at++) {
    if (f.quoted && (*at == '"' || *at == '\\') && at + 1 < f.end && at[1] == '"') at++;
    const unsigned char c = (unsigned char)*at;
    if (c == ' ' && at + 1 < f.end && at[1] == '\n') continue; /* what is left of CRLF */
    *out++ = (char)(c < ' ' ? ' ' : c);
  }
  *out = 0;
  decode_name(unquoted, *text);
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
