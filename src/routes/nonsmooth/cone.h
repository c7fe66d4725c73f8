/* One second-order cone of an interior-point method, in the scaling of Nesterov and Todd (1997). The notation
 * follows Vandenberghe, "The CVXOPT linear and quadratic cone program solvers" (2010).
 *
 * The term |z| of an objective becomes t, with s = (t, z) in the cone t >= |z|. Its multiplier y = (1, -p)
 * lies in the same cone. Both t and y are eliminated from Newton's equations, which leaves
 *
 *   p + dp = force + stiffness dz.
 *
 * Unused entries of z and p are 0, and stay so. Nothing here is collective. */
#pragma once

#include <stdbool.h>

enum { CONE_AXES = 3 };

typedef struct {
  double head, tail[CONE_AXES];
} cone_vector;

typedef struct {
  cone_vector s, y;
  cone_vector w; /* with eta, the scaling W for which W y = W^-1 s = v */
  double eta;
  cone_vector v;
  cone_vector aim; /* W^-1 ds + W dy, in the step that is being sought */
  cone_vector ds, dy;
} cone;

/* The point of the central path at mu that has this z. */
cone cone_centred(const double z[CONE_AXES], double mu);
/* Sets the scaling. False if rounding has carried s or y out of the cone. */
bool cone_scale(cone *c);
void cone_stiffness(const cone *c, double stiffness[CONE_AXES][CONE_AXES]);

/* Aims at the central path at mu, and gives the force. With `correct`, it allows for the second-order term
 * of the last step that was found (Mehrotra, 1992). */
void cone_aim(cone *c, double mu, bool correct, double force[CONE_AXES]);
/* Completes the step from its dz. Gives the reciprocal of the length at which it leaves the cone, or less. */
double cone_find_step(cone *c, const double dz[CONE_AXES]);
/* s . y after that much of the step. */
double cone_gap(const cone *c, double length);
void cone_move(cone *c, double length);
