/* The means of z . J z and of |J z|^2 estimate the traces (Hutchinson, 1989).
 *
 * GCV divides each residual by 1 - h, with h the mean of the diagonal of J. In measured data the rows that
 * pull hardest, such as rays through the object, tend to be the noisiest too, and GCV then takes their noise
 * for signal. So h is also found for each run of neighbouring rows. */
#include "routes/nonsmooth/influence.h"

#include "matrix/probes.h"

enum { RUN_ROWS = 64 };
static const double least_share = 0.15; /* a run's 1 - h over the mean; a probe cannot resolve less */

PetscErrorCode data_probes_create(const equations *e, int64_t count, uint64_t seed, data_probes *p)
{
  *p = (data_probes){0};
  if (!count) return OK;
  TRY(block_create(e->A->rows, count, &p->Z));
  probes_fill(sign_probes(random_stream(seed, "nonsmooth traces"), count, e->A->rows->size), 0, 0, &p->Z);
  TRY(equations_project(e, &p->Z));
  return matrix_product(e->A, TRANSPOSED, &p->Z, &p->images);
}

void data_probes_destroy(data_probes *p)
{
  block_destroy(&p->Z);
  block_destroy(&p->images);
}

PetscErrorCode measure_influence(const equations *e, const data_probes *p, const block *JZ, const block *R,
                                 solution_figures *out)
{
  enum { PROBE, ALONG, IMAGE, MISFIT, SUMS }; /* of z^2, z J z, (J z)^2 and r^2 */
  const layout *rows = R->rows;
  const int64_t runs = max64(1, rows->size / RUN_ROWS);
  SCRATCH(double, sums, (size_t)(SUMS * runs));
  for (int64_t i = 0; i < rows->count; i++) {
    double *run = sums + SUMS * min64(runs - 1, (rows->first + i) / RUN_ROWS);
    const double *z = block_row(&p->Z, i), *image = block_row(JZ, i);
    run[PROBE] += dot_product(JZ->width, z, z);
    run[ALONG] += dot_product(JZ->width, z, image);
    run[IMAGE] += dot_product(JZ->width, image, image);
    run[MISFIT] += pow(block_row(R, i)[0], 2);
  }
  TRY(sum_all(rows->comm, SUMS * runs, sums));
  double all[SUMS] = {0}, corrected = 0;
  for (int64_t k = 0; k < runs; k++) add_multiple(SUMS, 1, sums + SUMS * k, all);
  const double scale = all[PROBE] > 0 ? (double)equations_freedom(e) / all[PROBE] : 0;
  out->dof = fmax(0, scale * all[ALONG]);
  out->dof_square = scale * all[IMAGE];

  const double left = 1 - all[ALONG] / all[PROBE];
  for (const double *run = sums; run < sums + SUMS * runs; run += SUMS) {
    const double share = run[PROBE] > 0 ? (1 - run[ALONG] / run[PROBE]) / left : 1;
    corrected += run[MISFIT] / pow(fmax(share, least_share), 2);
  }
  out->unevenness = left > 0 && all[MISFIT] > 0 ? corrected / all[MISFIT] : 1;
  return OK;
}
