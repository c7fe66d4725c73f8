#include "io/encoding.h"

#include <errno.h>
#include <iconv.h>

bool decode(encoding source, byte_span *from, byte_span *to)
{
  static const char *const names[ENCODINGS] = {"UTF-8", "ISO-8859-1", "UTF-16LE", "UTF-16BE"};
  static iconv_t converters[ENCODINGS]; /* kept open, since every label in a table comes here */
  if (!converters[source]) converters[source] = iconv_open("UTF-8", names[source]);
  if ((intptr_t)converters[source] == -1) return false;
  return iconv(converters[source], &from->at, &from->left, &to->at, &to->left) != (size_t)-1 ||
         errno != EILSEQ;
}

void decode_name(const char *name, char *out)
{
  const size_t length = strlen(name);
  for (encoding source = UTF_8; source <= LATIN_1; source++) {
    byte_span from = {(char *)name, length}, to = {out, 2 * length};
    decode(source, &from, &to);
    *to.at = 0;
    if (!from.left) return;
  }
}
