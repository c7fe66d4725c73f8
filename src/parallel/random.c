#include "parallel/random.h"

#include <float.h>

uint64_t random_stream(uint64_t seed, const char *purpose)
{
  uint64_t stream = mix_bits(seed);
  for (; *purpose; purpose++) stream = random_bits(stream, *purpose);
  return stream;
}

uint64_t hash_numbers(uint64_t hash, int64_t count, const double *values)
{
  hash = random_bits(hash, count);
  for (int64_t i = 0; i < count; i++) hash = mix_bits(hash ^ bits_of(values[i]));
  return hash;
}

double random_uniform(uint64_t stream, int64_t index)
{
  return ((double)(random_bits(stream, index) >> 12) + 0.5) * 0x1p-52;
}

/* The transform of Box and Muller (1958). */
double random_normal(uint64_t stream, int64_t index)
{
  return sqrt(-2 * log(random_uniform(stream, 2 * index))) *
         cos(2 * PETSC_PI * random_uniform(stream, 2 * index + 1));
}

double random_sign(uint64_t stream, int64_t index)
{
  return 1 - 2 * (double)(random_bits(stream, index) >> 63);
}

void random_fill(block *b, double (*draw)(uint64_t, int64_t), uint64_t stream, int64_t first_column)
{
  for (int64_t i = 0; i < b->rows->count; i++)
    for (int64_t j = 0; j < b->width; j++)
      block_row(b, i)[j] = draw(random_bits(stream, first_column + j), b->rows->first + i);
}

/* A process starts the recurrence early enough that what came before is below rounding. */
void random_add_series(block *b, const double *deviations, double correlation, uint64_t stream,
                       int64_t first_column)
{
  const layout *rows = b->rows;
  const double memory = correlation != 0 ? ceil(log(DBL_EPSILON) / log(fabs(correlation))) : 0;
  const double fresh = sqrt(1 - correlation * correlation);
  const int64_t start = rows->first - (int64_t)fmin(memory, (double)rows->first);
  for (int64_t j = 0; j < b->width; j++) {
    const uint64_t column = random_bits(stream, first_column + j);
    double value = 0;
    for (int64_t i = start; i < rows->first + rows->count; i++) {
      value = correlation * value + (i == start ? 1 : fresh) * random_normal(column, i);
      if (i >= rows->first) block_row(b, i - rows->first)[j] += (deviations ? deviations[j] : 1) * value;
    }
  }
}
