#include "io/number.h"

#include <clocale>
#include <cstdio>
#include <cstring>
#include <fast_float/fast_float.h>
#if __has_include(<charconv>)
#include <charconv>
#endif

namespace
{

const char *parse_plain(const char *begin, const char *end, char point, double *value)
{
  const fast_float::parse_options options{fast_float::chars_format::general, point};
  return fast_float::from_chars_advanced(begin, end, *value, options).ptr;
}

// Fortran marks an exponent with D, or with its sign alone when it needs three digits.
__attribute__((cold, noinline)) const char *parse_fortran(const char *begin, const char *mark,
                                                          const char *end, char point, double *value)
{
  char text[80];
  const bool bare = *mark == '+' || *mark == '-';
  const char *exponent = bare ? mark : mark + 1;
  const long head = mark - begin, tail = end - exponent < 8 ? end - exponent : 8;
  if (head + 1 + tail > static_cast<long>(sizeof text)) return mark;
  std::memcpy(text, begin, head);
  text[head] = 'e';
  std::memcpy(text + head + 1, exponent, tail);
  double whole = 0;
  const long used = parse_plain(text, text + head + 1 + tail, point, &whole) - (text + head + 1);
  if (used <= 0 || (bare && (used != 4 || exponent[1] == '0' || !std::memchr(begin, point, head))))
    return mark;
  *value = whole;
  return exponent + used;
}

} // namespace

__attribute__((flatten)) const char *number_parse(const char *begin, const char *end, char point,
                                                  double *value)
{
  // The signs of data are random, so they are taken without a branch.
  if (begin == end) return begin;
  static const double signs[] = {1, -1};
  const bool negative = *begin == '-';
  const char *start = begin + (negative | (*begin == '+'));
  if (start == end || *start == '-') return begin;
  double size = 0;
  const char *stop = parse_plain(start, end, point, &size);
  if (stop == start) return begin;
  if (stop < end && (*stop == 'D' || *stop == 'd' || *stop == '+' || *stop == '-'))
    stop = parse_fortran(start, stop, end, point, &size);
  *value = signs[negative] * size;
  return stop;
}

char *number_print(char *text, double value)
{
#ifdef __cpp_lib_to_chars
  return std::to_chars(text, text + NUMBER_WIDTH, value, std::chars_format::general, 17).ptr;
#else // Before GCC 11, to_chars takes no doubles. A host's locale may have a decimal comma.
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  char terminated[NUMBER_WIDTH + 1];
  const locale_t hosts = uselocale(plain);
  const int length = std::snprintf(terminated, sizeof terminated, "%.17g", value);
  uselocale(hosts);
  return static_cast<char *>(mempcpy(text, terminated, length));
#endif
}
