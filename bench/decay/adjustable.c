/* The rule `decay` on a spectrum in plain arrays, for fit_decay.py. It is built with the rule's own sources,
 * whose constants become variables. */
#include "choose/decay/decay.h"
#include "linalg/blas.h"

enum { COLUMNS = CORRELATIONS + IMAGE_CORRELATIONS };

/* The correlations for which `filters` needs colours: all along the rows, and the first few across an image.
 */
const double *const listed = correlations;
const int along = CORRELATIONS, across = IMAGE_CORRELATIONS;

/* `colours` has a row for each singular vector, with a column for each of those correlations; then a row for
 * the outside, and one of the lags that are expected there. */
int filters(int64_t count, int64_t targets, int64_t rows, int64_t line, const double *sigma,
            const double *beta, const double *outside, const double *lags, const double (*colours)[COLUMNS],
            double *kept)
{
  colouring c;
  colouring_create(count, sigma, &c);
  c.line = line;
  for (int j = 0; j <= c.bands; j++) {
    const int64_t first = c.first[j], end = j < c.bands ? c.first[j + 1] : count + 1;
    double mean[COLUMNS] = {0};
    for (int64_t i = first; i < end; i++) add_multiple(COLUMNS, 1 / (double)(end - first), colours[i], mean);
    memcpy(c.colour[j], mean, sizeof c.colour[j]);
    memcpy(c.across[j], mean + CORRELATIONS, sizeof c.across[j]);
  }
  memcpy(c.outside_lag, colours[count + 1], sizeof c.outside_lag);
  SCRATCH(double, found, targets);
  const decay_context known = {(double)rows, .colours = count > 1 ? &c : NULL, .lags = lags,
                               .correlation = found};
  const spectrum s = {count, targets, sigma, beta, .outside = outside};
  return decay_filters(&known, &s, (patch){.end_target = targets}, kept);
}
