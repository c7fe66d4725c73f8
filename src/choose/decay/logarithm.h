/* A logarithm that compilers can vectorise, for the rule's tables. */
#pragma once

#include <stdint.h>
#include <string.h>

/* With x = 2^k m and m within a factor of sqrt(2) of 1, log x = k log 2 + 2 atanh((m - 1) / (m + 1)). The
 * error is below 1e-13 for a normal x > 0. Zero gives -709, and infinity 710. */
static inline double quick_log(double x)
{
  const uint64_t one = 0x3ff0000000000000, root_half = 0x3fe6a09e667f3bcd;
  uint64_t bits;
  memcpy(&bits, &x, sizeof x);
  const uint64_t exponent = (bits + one - root_half) >> 52;
  bits += one - (exponent << 52);
  memcpy(&x, &bits, sizeof x);
  const double z = (x - 1) / (x + 1);
  double series = 0;
#pragma GCC unroll 8
  for (int term = 15; term > 0; term -= 2) series = series * z * z + 1.0 / term;
  return ((int)exponent - 1023) * 0.6931471805599453 + 2 * z * series;
}
