/* Models on a grid of two or three dimensions. Coordinates run from -1 to 1, with y upwards. */
#include "gallery/family.h"
#include "parallel/random.h"

void measure_image(recipe *r)
{
  memcpy(r->shape, r->size, sizeof r->shape);
  if (r->axes == 1) r->shape[1] = r->size[0];
  for (int a = 0, flat = !r->shape[2]; a < 3; a++) r->extent[a] = a < flat ? 1 : r->shape[a - flat];
  r->n = r->extent[0] * r->extent[1] * r->extent[2];
}

void image_position(const int64_t extent[3], int64_t j, int64_t at[3])
{
  at[0] = j / extent[2] / extent[1];
  at[1] = j / extent[2] % extent[1];
  at[2] = j % extent[2];
}

/* Shepp and Logan's head (1974), with Toft's higher contrast (1996). Each ellipse is the equator of an
 * ellipsoid. */
static double phantom(double x, double y, double z)
{
  static const struct {
    double density, a, b, c, x, y, degrees;
  } parts[] = {{1, 0.69, 0.92, 0.81, 0, 0, 0},          {-0.8, 0.6624, 0.874, 0.78, 0, -0.0184, 0},
               {-0.2, 0.11, 0.31, 0.22, 0.22, 0, -18},  {-0.2, 0.16, 0.41, 0.28, -0.22, 0, 18},
               {0.1, 0.21, 0.25, 0.41, 0, 0.35, 0},     {0.1, 0.046, 0.046, 0.05, 0, 0.1, 0},
               {0.1, 0.046, 0.046, 0.05, 0, -0.1, 0},   {0.1, 0.046, 0.023, 0.05, -0.08, -0.605, 0},
               {0.1, 0.023, 0.023, 0.02, 0, -0.606, 0}, {0.1, 0.023, 0.046, 0.02, 0.06, -0.605, 0}};
  double sum = 0;
  for (int p = 0; p < LENGTH(parts); p++) {
    const double dx = x - parts[p].x, dy = y - parts[p].y, angle = parts[p].degrees * M_PI / 180;
    if (fmax(fabs(dx), fabs(dy)) > fmax(parts[p].a, parts[p].b)) continue;
    const double u = (dx * cos(angle) + dy * sin(angle)) / parts[p].a;
    const double v = (dy * cos(angle) - dx * sin(angle)) / parts[p].b, w = z / parts[p].c;
    if (u * u + v * v + w * w <= 1) sum += parts[p].density;
  }
  return fmax(sum, 0);
}

static double hills(double x, double y, double z)
{
  static const struct {
    double height, x, y, width;
  } parts[] = {{1, -0.35, 0.3, 0.3}, {0.7, 0.4, -0.1, 0.2}, {0.5, -0.1, -0.55, 0.12}};
  double sum = 0;
  for (int p = 0; p < LENGTH(parts); p++) {
    const double dx = x - parts[p].x, dy = y - parts[p].y;
    sum += parts[p].height * exp(-(dx * dx + dy * dy + z * z) / (2 * parts[p].width * parts[p].width));
  }
  return sum;
}

double image_truth(const recipe *r, int64_t j)
{
  if (r->value[0] == SPIKY) { /* one cell in fifty, and the middle one so that no image is empty */
    const double draw = random_uniform(r->stream, j);
    return draw < 0.02 ? 0.5 + 25 * draw : j == r->n / 2;
  }
  int64_t at[3];
  double centre[3];
  image_position(r->extent, j, at);
  for (int a = 0; a < 3; a++) centre[a] = (double)(2 * at[a] + 1) / (double)r->extent[a] - 1;
  return (r->value[0] == PHANTOM ? phantom : hills)(centre[2], -centre[1], centre[0]);
}
