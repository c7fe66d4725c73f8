/* Counter-based random numbers: a value depends on its stream and its global index alone, so on no process
 * count. Nothing here is collective. */
#pragma once

#include "parallel/block.h"

static inline uint64_t bits_of(double value)
{
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

/* SplitMix64's finaliser (Steele, Lea and Flood, 2014): a bijection that scatters every bit. */
static inline uint64_t mix_bits(uint64_t x)
{
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31);
}

/* Also derives sub-streams, such as one for each column. */
static inline uint64_t random_bits(uint64_t stream, int64_t index)
{
  return mix_bits(stream + ((uint64_t)index + 1) * 0x9e3779b97f4a7c15U);
}

/* An independent stream for each seed and purpose. */
uint64_t random_stream(uint64_t seed, const char *purpose);

/* Folds the bits of some numbers into a hash. */
uint64_t hash_numbers(uint64_t hash, int64_t count, const double *values);

double random_uniform(uint64_t stream, int64_t index); /* in (0, 1) */
double random_normal(uint64_t stream, int64_t index);
double random_sign(uint64_t stream, int64_t index);

/* Column j of b takes draw(random_bits(stream, first_column + j), global row). */
void random_fill(block *b, double (*draw)(uint64_t, int64_t), uint64_t stream, int64_t first_column);

/* Adds a stationary AR(1) series to each column, whose deviations are 1 if NULL. Without a correlation, its
 * values are those of random_fill with random_normal. */
void random_add_series(block *b, const double *deviations, double correlation, uint64_t stream,
                       int64_t first_column);
