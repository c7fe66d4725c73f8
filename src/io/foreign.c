/* Formats that users have and tikho does not read. */
#include "io/format.h"

#include <regex.h>

const char OCTAVE_ADVICE[] = "is in one of Octave's own formats; save it in Octave with save -v7";
const char MATLAB_OBJECT_ADVICE[] = "is a MATLAB object, such as a table; convert it with table2array or "
                                    "double and save that, or use writetable";

/* By bytes at an offset, in a file that is not text: a table's header may well start with PAR1. */
static const struct {
  int offset;
  const char *magic, *advice;
} binary_formats[] = {
    {0, "Octave-1-", OCTAVE_ADVICE},
    {0, "PAR1", "is a Parquet file; convert it with pandas.read_parquet(...).to_csv(...)"},
    {0, "ARROW1", "is an Arrow or Feather file; convert it with pandas.read_feather(...).to_csv(...)"},
    {0, "\xd0\xcf\x11\xe0", "is an Excel workbook; save the sheet as CSV"},
    {0, "\x0e\x03\x13\x01", "is an HDF4 file; convert it with h4toh5"},
    {0, "RDX", "is an R workspace; save the table in R with write.csv"},
    {257, "ustar", "is a tar archive; unpack it first"},
};

/* By an extended regular expression. */
static const struct {
  const char *pattern, *advice;
} text_formats[] = {
    {"^# Created by Octave[^\n]*\n# name: ", OCTAVE_ADVICE},
    {"^(#[^\n]*\n)*# name: [^\n]*\n# type: [^\n]*(matrix|scalar)\r?\n", OCTAVE_ADVICE},
    /* A title, the counts of lines, the type with the sizes, and Fortran formats. */
    {"^[^\n]*\n[ 0-9\r]+\n[RCPIQrcpiq][SUHZRsuhzr][AEae] [ 0-9\r]+\n *\\(",
     "is a Harwell-Boeing or Rutherford-Boeing file; get it as Matrix Market, or convert it with "
     "scipy.io.hb_read and mmwrite"},
};

static bool matches(const char *text, const char *pattern)
{
  regex_t compiled;
  if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB)) return false;
  const bool found = !regexec(&compiled, text, 0, NULL, 0);
  regfree(&compiled);
  return found;
}

PetscErrorCode refuse_foreign(const file_start *start)
{
  for (int k = 0; !start->text && k < LENGTH(binary_formats); k++)
    if (!memcmp(start->bytes + binary_formats[k].offset, binary_formats[k].magic,
                strlen(binary_formats[k].magic)))
      return refuse("%s: %s", start->path, binary_formats[k].advice);
  for (int k = 0; start->text && k < LENGTH(text_formats); k++)
    if (matches(start->bytes, text_formats[k].pattern))
      return refuse("%s: %s", start->path, text_formats[k].advice);
  return OK;
}
