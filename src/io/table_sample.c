#include "io/table.h"

bool cursor_advance(cursor *c)
{
  if (c->last) return false;
  c->index++;
  if (!field_next(&c->at, c->s->end, c->s->dialect.delimiter, &c->text, &c->last)) { /* the scan will tell */
    c->text = (field){c->at, c->at + 1, false};
    c->at = next_line(c->at, c->s->end);
    c->last = true;
  }
  c->kind = field_classify(c->text, &c->s->dialect, &c->value);
  return true;
}

const char *sample_describe(const sample *s, record *r)
{
  cursor c = cursor_at(s, r->begin);
  while (cursor_advance(&c)) {
    if (!c.index) r->first_empty = c.kind == FIELD_EMPTY, r->first_quoted = c.text.quoted;
    if (c.kind != FIELD_EMPTY) r->filled = c.index + 1;
    /* A lone 1,5 is taken for two numbers. */
    const bool split = s->dialect.delimiter == ' ' && !s->dialect.decimal && !c.index && c.last &&
                       memchr(c.text.begin, ',', (size_t)(c.text.end - c.text.begin));
    r->numbers += c.kind == FIELD_NUMBER && !split;
    r->integers += field_is_digits(c.text);
    r->words += c.kind == FIELD_TEXT;
  }
  r->fields = c.index + 1;
  return c.at;
}

/* The data's width is the one that holds the most numbers. */
static void take_sample(const text_head *head, dialect d, sample *s)
{
  const char delimiter = d.delimiter;
  *s = (sample){.dialect = d, .end = head->end};
  record next = {0};
  for (const char *at = head->begin; at < head->end && s->count < MAX_RECORDS;) {
    const bool comment = line_is_comment(at, delimiter);
    if (comment || line_is_empty(at, delimiter)) {
      if (comment) next.comment = skip_blanks(at) + 1;
      next.after_gap |= !comment;
      at = next_line(at, head->end);
      continue;
    }
    next.begin = at;
    at = sample_describe(s, &next);
    s->records[s->count++] = next;
    next = (record){0};
  }
  for (int64_t i = 0, best = 0; i < s->count; i++) {
    int64_t weight = 0;
    for (const record *r = s->records; r < s->records + s->count; r++)
      if (r->fields == s->records[i].fields) weight += 1 + MAX_RECORDS * r->numbers;
    if (weight > best) best = weight, s->width = s->records[i].fields;
  }
}

/* The share of the data that the delimiter turns into regular numbers, and more if a header bears it out. */
static double plausibility(const sample *s)
{
  if (s->width < 2 && s->dialect.delimiter != ' ') return -1;
  double numbers = 0, fields = 0;
  bool header = false;
  for (const record *r = s->records; r < s->records + s->count; r++) {
    const bool regular = r->fields == s->width;
    if (regular && !numbers && !r->numbers) header = true;
    if (regular) numbers += (double)r->numbers;
    if (numbers > 0) fields += (double)(r->numbers + r->words);
  }
  return numbers > 0 ? numbers / fmax(1, fields) + (header && s->dialect.delimiter != ' ') : 0;
}

void sample_take(const text_head *head, const conventions *given, sample *out)
{
  double highest = -1;
  /* Of equals, the first wins. */
  for (const char *delimiter = given->decimal == ',' ? "\t;| ," : "\t;,| "; *delimiter; delimiter++) {
    if (*delimiter != ' ' && !memchr(head->begin, *delimiter, (size_t)(head->end - head->begin))) continue;
    sample s;
    take_sample(head, (dialect){*delimiter, given->decimal, &given->missing}, &s);
    const double score = plausibility(&s);
    if (score > highest) highest = score, *out = s;
  }
}
