#include "routes/nonsmooth/cone.h"

#include <math.h>

static double tail_dot(const double *a, const double *b)
{
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static double dot(cone_vector a, cone_vector b)
{
  return a.head * b.head + tail_dot(a.tail, b.tail);
}

/* p a + q b */
static cone_vector combine(double p, cone_vector a, double q, cone_vector b)
{
  cone_vector sum = {.head = p * a.head + q * b.head};
  for (int k = 0; k < CONE_AXES; k++) sum.tail[k] = p * a.tail[k] + q * b.tail[k];
  return sum;
}

/* The root of head^2 - |tail|^2; NaN outside the cone. */
static double hyperbolic_norm(cone_vector a)
{
  const double radius = sqrt(tail_dot(a.tail, a.tail));
  return sqrt(a.head - radius) * sqrt(a.head + radius);
}

/* Jordan's product, and the u for which v times u is r. */
static cone_vector product(cone_vector a, cone_vector b)
{
  cone_vector result = combine(a.head, b, b.head, a);
  result.head = dot(a, b);
  return result;
}

static cone_vector quotient(cone_vector r, cone_vector v)
{
  const double head = (v.head * r.head - tail_dot(v.tail, r.tail)) / pow(hyperbolic_norm(v), 2);
  cone_vector u = combine(1 / v.head, r, -head / v.head, v);
  u.head = head;
  return u;
}

/* The hyperbolic rotation that takes the cone's axis to the unit vector w, or with a sign of -1 its inverse.
 */
static cone_vector rotate(cone_vector w, double sign, double factor, cone_vector a)
{
  const double along = tail_dot(w.tail, a.tail);
  cone_vector result = combine(factor, a, factor * (sign * a.head + along / (1 + w.head)), w);
  result.head = factor * (w.head * a.head + sign * along);
  return result;
}

static cone_vector times_scaling(const cone *c, cone_vector a)
{
  return rotate(c->w, 1, c->eta, a);
}

static cone_vector over_scaling(const cone *c, cone_vector a)
{
  return rotate(c->w, -1, 1 / c->eta, a);
}

cone cone_centred(const double z[CONE_AXES], double mu)
{
  const double t = mu / 2 + hypot(mu / 2, sqrt(tail_dot(z, z)));
  return (cone){.s = {t, {z[0], z[1], z[2]}}, .y = {1, {-z[0] / t, -z[1] / t, -z[2] / t}}};
}

bool cone_scale(cone *c)
{
  const double s = hyperbolic_norm(c->s), y = hyperbolic_norm(c->y);
  const double divisor = sqrt(2 + 2 * dot(c->s, c->y) / (s * y));
  c->w = combine(1 / (s * divisor), c->s, -1 / (y * divisor), c->y);
  c->w.head = sqrt(1 + tail_dot(c->w.tail, c->w.tail));
  c->eta = sqrt(s / y);
  c->v = times_scaling(c, c->y);
  return hyperbolic_norm(c->v) > 0;
}

/* The first entry of W^-2, times eta^2. */
static double pivot(const cone *c)
{
  return 1 + 2 * tail_dot(c->w.tail, c->w.tail);
}

/* The Schur complement of that entry. */
void cone_stiffness(const cone *c, double stiffness[CONE_AXES][CONE_AXES])
{
  const double along = 2 / pivot(c), scale = 1 / (c->eta * c->eta);
  for (int a = 0; a < CONE_AXES; a++)
    for (int b = 0; b < CONE_AXES; b++)
      stiffness[a][b] = scale * ((a == b) - along * c->w.tail[a] * c->w.tail[b]);
}

/* The step for a given dz: dy = W^-1 aim - W^-2 ds, with the dt that leaves the head of y at 1. */
static void complete_step(const cone *c, const double dz[CONE_AXES], cone_vector *ds, cone_vector *dy)
{
  const cone_vector h = over_scaling(c, c->aim);
  const double square = c->eta * c->eta, along = tail_dot(c->w.tail, dz);
  *ds = (cone_vector){(square * h.head + 2 * c->w.head * along) / pivot(c), {dz[0], dz[1], dz[2]}};
  *dy = combine(1, h, 2 * (c->w.head * h.head + along / square) / pivot(c), c->w);
  *dy = combine(1, *dy, -1 / square, *ds);
  dy->head = 0;
}

void cone_aim(cone *c, double mu, bool correct, double force[CONE_AXES])
{
  cone_vector rest = {.head = mu}, ds, dy;
  if (correct) rest = combine(1, rest, -1, product(over_scaling(c, c->ds), times_scaling(c, c->dy)));
  c->aim = combine(1, quotient(rest, c->v), -1, c->v);
  complete_step(c, (double[CONE_AXES]){0}, &ds, &dy);
  for (int k = 0; k < CONE_AXES; k++) force[k] = -(c->y.tail[k] + dy.tail[k]);
}

/* The rotation that takes v to the cone's axis shows how far it is from v along d to the boundary. */
static double crossing_rate(cone_vector v, cone_vector d)
{
  const double size = hyperbolic_norm(v);
  const cone_vector turned = rotate(combine(1 / size, v, 0, v), -1, 1 / size, d);
  return sqrt(tail_dot(turned.tail, turned.tail)) - turned.head;
}

double cone_find_step(cone *c, const double dz[CONE_AXES])
{
  complete_step(c, dz, &c->ds, &c->dy);
  return fmax(crossing_rate(c->v, over_scaling(c, c->ds)), crossing_rate(c->v, times_scaling(c, c->dy)));
}

double cone_gap(const cone *c, double length)
{
  return dot(combine(1, c->s, length, c->ds), combine(1, c->y, length, c->dy));
}

void cone_move(cone *c, double length)
{
  c->s = combine(1, c->s, length, c->ds);
  c->y = combine(1, c->y, length, c->dy);
}
