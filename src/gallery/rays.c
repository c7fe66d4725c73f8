/* Tomography with straight rays: an entry is the length of a ray inside a cell. Cells are unit cubes, and
 * points are (depth, row, column) from a corner of the image. */
#include "gallery/family.h"

/* Cuts the ray down to its part inside the image. False if it has none. */
static bool clip(const int64_t extent[3], ray *path)
{
  double enter = 0, leave = 1;
  for (int a = 0; a < 3; a++) {
    const double from = path->from[a], run = path->to[a] - from, end = (double)extent[a];
    if (run == 0 && (from < 0 || from >= end)) return false;
    if (run == 0) continue;
    enter = fmax(enter, ((run > 0 ? 0 : end) - from) / run);
    leave = fmin(leave, ((run > 0 ? end : 0) - from) / run);
  }
  for (int a = 0; a < 3; a++) {
    const double from = path->from[a], run = path->to[a] - from;
    path->from[a] = from + enter * run;
    path->to[a] = from + leave * run;
  }
  return enter < leave;
}

static int64_t cell_at(double coordinate, int64_t extent)
{
  return min64(max64((int64_t)coordinate, 0), extent - 1);
}

static int64_t cells_crossed(const recipe *r, int64_t i)
{
  ray path = r->family->ray(r, i);
  int64_t count = 1;
  if (!clip(r->extent, &path)) return 0;
  for (int a = 0; a < 3; a++)
    count += llabs(cell_at(path.to[a], r->extent[a]) - cell_at(path.from[a], r->extent[a]));
  return count;
}

/* Turns round each run of falling columns, which leaves the entries of a downward ray in order. */
static void sort_runs(int64_t count, int32_t *columns, double *values)
{
  for (int64_t first = 0, end = 1; first < count; first = end++) {
    while (end < count && columns[end] < columns[end - 1]) end++;
    for (int64_t i = first, j = end - 1; i < j; i++, j--) {
      const int32_t column = columns[i];
      const double value = values[i];
      columns[i] = columns[j];
      values[i] = values[j];
      columns[j] = column;
      values[j] = value;
    }
  }
}

/* Amanatides and Woo's traversal (1987): always across the wall that the ray meets next. */
static int64_t trace(const recipe *r, int64_t i, int32_t *columns, double *values)
{
  const int64_t *extent = r->extent;
  ray path = r->family->ray(r, i);
  int64_t walls[3], stride[3], cell = 0, count = 0;
  double next[3], pace[3], length = 0; /* next and pace are fractions of the ray */
  if (!clip(extent, &path)) return 0;
  for (int64_t a = 2, size = 1; a >= 0; size *= extent[a--]) {
    const int64_t start = cell_at(path.from[a], extent[a]);
    const double run = path.to[a] - path.from[a];
    walls[a] = llabs(cell_at(path.to[a], extent[a]) - start);
    stride[a] = run > 0 ? size : -size;
    pace[a] = walls[a] ? 1 / fabs(run) : 0;
    next[a] = walls[a] ? ((double)(start + (run > 0)) - path.from[a]) / run : INFINITY;
    cell += start * size;
    length = hypot(length, run);
  }
  for (double done = 0; done < 1;) {
    const int nearer = next[2] < next[1] ? 2 : 1, a = next[0] < next[nearer] ? 0 : nearer;
    const double reached = next[a] < 1 ? next[a] : 1, piece = (reached - done) * length;
    if (piece > 1e-9) { /* not a grazed corner */
      columns[count] = (int32_t)cell;
      values[count++] = piece;
    }
    done = reached;
    cell += stride[a];
    next[a] = --walls[a] > 0 ? next[a] + pace[a] : INFINITY;
  }
  sort_runs(count, columns, values);
  return count;
}

/* Counts the entries of some thousands of rows, spread by the golden ratio so as to follow no period. */
static PetscErrorCode measure_rays(recipe *r, double rays)
{
  if (rays * sqrt((double)r->n) > 1e17) return refuse("%s has too many rays", r->family->entry.name);
  r->m = (int64_t)rays;
  r->storage = TIKHO_SPARSE;
  const int64_t samples = min64(r->m, 4096);
  double sum = 0;
  for (int64_t s = 0; s < samples; s++) {
    const int64_t i = samples == r->m ? s : (int64_t)(fmod((double)s * 0.6180339887498949, 1) * rays);
    sum += (double)cells_crossed(r, i);
  }
  r->nonzeros = (int64_t)(sum / (double)samples * rays);
  return OK;
}

/* ---- tomo: rows by slice, then angle, then detector. Detectors span the diagonal of a slice ---- */

enum { ANGLES = 1, DETECTORS, SPAN };

static double diagonal(const int64_t extent[3])
{
  return hypot((double)extent[1], (double)extent[2]);
}

/* One cell apart, and as odd as the width, so that upright rays pass through the centres of cells. */
static double default_detectors(const int64_t extent[3])
{
  const int64_t count = (int64_t)diagonal(extent);
  return (double)(count + (count + extent[2]) % 2);
}

static ray tomo_ray(const recipe *r, int64_t i)
{
  const int64_t *extent = r->extent, rays[3] = {0, (int64_t)r->value[ANGLES], (int64_t)r->value[DETECTORS]};
  int64_t at[3];
  image_position(rays, i, at);
  const double angle = r->value[SPAN] * M_PI / 180 * (double)at[1] / r->value[ANGLES];
  const double offset =
      ((double)at[2] + 0.5 - r->value[DETECTORS] / 2) * (default_detectors(extent) / r->value[DETECTORS]);
  const double depth = (double)at[0] + 0.5, reach = copysign(diagonal(extent), cos(angle));
  const double row = (double)extent[1] / 2 - offset * sin(angle), down = reach * cos(angle);
  const double column = (double)extent[2] / 2 + offset * cos(angle), across = reach * sin(angle);
  return (ray){{depth, row - down, column - across}, {depth, row + down, column + across}};
}

static PetscErrorCode tomo_measure(recipe *r)
{
  const int64_t *extent = r->extent;
  measure_image(r);
  if (!r->value[ANGLES])
    r->value[ANGLES] = ceil(1.25 * (double)max64(extent[1], extent[2]) * r->value[SPAN] / 180);
  if (!r->value[DETECTORS]) r->value[DETECTORS] = default_detectors(extent);
  return measure_rays(r, (double)extent[0] * r->value[ANGLES] * r->value[DETECTORS]);
}

const family tomo_family = {
    .entry = {"tomo", "parallel-beam tomography, 2-D or 3-D (angles, detectors, span=180, truth=phantom)"},
    .default_size = "128",
    .max_axes = 3,
    .parameters =
        {IMAGE_PARAMETER(PHANTOM), [ANGLES] = {.key = "angles", .low = 1, .high = 1e7, .whole = true},
         [DETECTORS] = {.key = "detectors", .low = 1, .high = 1e7, .whole = true},
         [SPAN] = {.key = "span", .fallback = 180, .low = 1, .high = 180}},
    .measure = tomo_measure,
    .truth = image_truth,
    .row_bound = cells_crossed,
    .sparse_row = trace,
    .ray = tomo_ray};

/* ---- seismic: rows by source, then receiver. Sources line the right side; receivers alternate between the
 * surface and the left side. In 3-D both scatter through the depth of the image ---- */

enum { SOURCES = 1, RECEIVERS };

static double scattered(int64_t index, double increment)
{
  return fmod(0.5 + (double)index * increment, 1);
}

static ray seismic_ray(const recipe *r, int64_t i)
{
  const int64_t source = i / (int64_t)r->value[RECEIVERS], receiver = i % (int64_t)r->value[RECEIVERS];
  const double depth = (double)r->extent[0], height = (double)r->extent[1], width = (double)r->extent[2];
  const double along = ((double)receiver + 0.5) / r->value[RECEIVERS];
  const bool flat = r->extent[0] == 1, surface = receiver % 2 == 0;
  return (ray){{flat ? 0.5 : depth * scattered(receiver, M_SQRT2), surface ? 0 : height * along,
                surface ? width * along : 0},
               {flat ? 0.5 : depth * scattered(source, 0.6180339887498949),
                height * ((double)source + 0.5) / r->value[SOURCES], width}};
}

static PetscErrorCode seismic_measure(recipe *r)
{
  measure_image(r);
  if (!r->value[SOURCES]) r->value[SOURCES] = ceil(sqrt((double)r->n));
  if (!r->value[RECEIVERS]) r->value[RECEIVERS] = 2 * ceil(sqrt((double)r->n));
  return measure_rays(r, r->value[SOURCES] * r->value[RECEIVERS]);
}

const family seismic_family = {
    .entry = {"seismic", "travel times along straight rays, 2-D or 3-D (sources, receivers, truth=smooth)"},
    .default_size = "64",
    .max_axes = 3,
    .parameters =
        {IMAGE_PARAMETER(SMOOTH), [SOURCES] = {.key = "sources", .low = 1, .high = 1e7, .whole = true},
         [RECEIVERS] = {.key = "receivers", .low = 1, .high = 1e7, .whole = true}},
    .measure = seismic_measure,
    .truth = image_truth,
    .row_bound = cells_crossed,
    .sparse_row = trace,
    .ray = seismic_ray};
