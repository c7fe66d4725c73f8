/* Where C puts things, for the Fortran test to compare with. */
#include "tikho_plain.h"

#include <stddef.h>

/* For each struct, its size and the offset of its last member. */
void c_layouts(size_t *out)
{
#define LAYOUT(type, last) sizeof(type), offsetof(type, last)
  const size_t layouts[] = {
      LAYOUT(tikho_csr, values),
      LAYOUT(tikho_array, values),
      LAYOUT(tikho_penalty, weight),
      LAYOUT(tikho_problem, unpenalized),
      LAYOUT(tikho_point, steps),
      LAYOUT(tikho_grid, steps.automatic),
      LAYOUT(tikho_progress, fraction),
      LAYOUT(tikho_options, keep_svd),
      LAYOUT(tikho_options, noise_may_rise),
      LAYOUT(tikho_options, estimate_ar1),
      LAYOUT(tikho_plan, suggested_processes),
      LAYOUT(tikho_pick, point),
      LAYOUT(tikho_choice, noise_correlation),
      LAYOUT(tikho_column, values),
      LAYOUT(tikho_warning, text),
      LAYOUT(tikho_group, weight),
      LAYOUT(tikho_result, covariates),
      LAYOUT(tikho_result, seconds.expand),
      LAYOUT(tikho_result, score_map.values),
      LAYOUT(tikho_problem, column_groups),
  };
  for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) out[i] = layouts[i];
}
