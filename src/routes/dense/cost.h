/* Which compression suits a matrix, and what a dense reduction costs. Not collective. */
#pragma once

#include "dense/compression.h"
#include "routes/route.h"

/* TRIANGLE or UNCOMPRESSED. */
compression_kind orthogonal_compression(const tikho_outline *o, const demand *d);
/* Why the Gram matrix is of no use, whatever the values of A; or NULL. */
const char *gram_unsuited(const tikho_outline *o);
/* The most vectors that are worth a sketch; 0 if none is. */
int64_t sketch_limit(const tikho_outline *o, const demand *d);

/* The values of A decide on these two, after the plan is made. So each is used only if memory allows. */
bool has_room_for_levels(const tikho_outline *o, const demand *d, compression_kind kind);
bool has_room_for_chain(const tikho_outline *o, const demand *d, compression_kind kind);
bool has_room_for_pivoting(const tikho_outline *o, const demand *d);

route_cost svd_cost(const tikho_outline *o, const demand *d);
route_cost gram_cost(const tikho_outline *o, const demand *d);
