/* The checkpoint of a dense reduction. Nothing in it depends on how the matrices were dealt out. */
#include "routes/dense/cost.h"
#include "routes/dense/reduction.h"

/* The rows of the matrix that compression hands on. */
static const layout *inner_rows(const chain *c, const layout *short_side)
{
  return c->compression ? short_side : c->A->rows;
}

static PetscErrorCode store_targets(const svd_fit *f, const char *name, double *values, store *s)
{
  return store_shared(s, name, values, (size_t)f->e->B.width * sizeof *values);
}

/* The standard form and the SVD; with B and the prior, if those have been projected. */
static PetscErrorCode store_chain(svd_fit *f, const layout *short_side, store *s)
{
  chain *c = &f->chain;
  const equations *e = f->e;
  const layout *rows = inner_rows(c, short_side);
  if (f->projected) TRY(store_targets(f, "dense.outside", f->outside, s));
  if (e->L) TRY(standard_form_store(&c->form, rows, e->A->columns, s));
  EVEN_LAYOUT(free, f->head.comm, c->form.free_basis.width);
  if (e->L && f->projected) TRY(store_new_block(s, "form.free_data", free, &f->free_data));
  EVEN_LAYOUT(penalised, f->head.comm, c->form.basis.width);
  TRY(svd_store(&c->svd, rows, e->L ? penalised : inner_columns(c), s));
  c->svd.monitor = f->d.monitor;
  if (!f->projected) return OK;
  TRY(store_new_block(s, "dense.beta", c->svd.modes, &f->beta));
  if (!e->prior.values) return OK;
  TRY(store_new_block(s, "dense.prior_coordinates", c->svd.modes, &f->prior_coordinates));
  return store_new_block(s, "dense.prior_rest", e->A->columns, &f->prior_rest);
}

static PetscErrorCode store_rounding(rounding_model *p, store *s)
{
  int64_t sizes[] = {p->rows, p->columns, p->most};
  TRY(store_shared(s, "rounding", sizes, sizeof sizes));
  if (store_reading(s)) {
    double *norms;
    NEW(norms, sizes[1] + 1);
    *p = (rounding_model){sizes[0], sizes[1], sizes[2], norms};
  }
  return store_shared(s, "rounding.norms", (double *)p->norms, (size_t)p->columns * sizeof *p->norms);
}

static PetscErrorCode store_attempt(reduction *r, const layout *short_side, store *s)
{
  attempt *a = &r->attempt;
  svd_fit *f = &r->fit;
  chain *c = &f->chain;
  const equations *e = f->e;
  const layout *rows = inner_rows(c, short_side);
  if (a->step == COMPRESSING) {
    if (store_reading(s)) TRY(begin_compression(r));
    return compression_store(&a->compression, s);
  }
  TRY(store_optional_block(s, "attempt.M", rows, &a->M));
  TRY(store_optional_block(s, "attempt.data", rows, &a->data));
  if (a->data.values && store_reading(s)) NEW(a->outside, e->B.width + 1);
  if (a->data.values) TRY(store_targets(f, "attempt.outside", a->outside, s));
  if (a->step == STANDARDISING)
    return penalty_split_store(&a->split, &c->form, e->L, c->compression ? short_side : e->A->columns, s);
  if (e->L) TRY(store_rounding(&a->rounding, s));
  if (a->step != LEVELLING) return store_chain(f, short_side, s);
  return e->L ? standard_form_store(&c->form, rows, e->A->columns, s) : OK;
}

/* Release 0.1.0 kept only a finished reduction, and only for as many processes. */
static PetscErrorCode read_first_version(reduction *r, bool may_be_stiff, const layout *short_side, store *s)
{
  svd_fit *f = &r->fit;
  int kind;
  TRY(store_shared(s, "dense.path", &kind, sizeof kind));
  if (kind < 0 || !store_same_processes(s)) return OK;
  f->chain.compression = (compression_kind)kind;
  f->chain.penalised = f->e->L;
  f->projected = true;
  TRY(store_shared(s, "dense.remark", f->head.remark, sizeof f->head.remark));
  TRY(store_chain(f, short_side, s));
  f->head.stiff = may_be_stiff && !f->chain.svd.factors;
  r->state = REDUCED;
  return OK;
}

typedef struct {
  int state, step, compression;
  int factored, projected, stiff;
} outset;

/* Other processes, or less memory, may have been planned for another way. The saved one must then fit too. */
static bool has_room_to_go_on(const reduction *r, outset saved)
{
  const compression_kind kind = (compression_kind)saved.compression;
  if (saved.state == TRY_PIVOTING) return has_room_for_pivoting(&r->outline, &r->fit.d);
  if (saved.state == TRY_SKETCH) return r->state == TRY_SKETCH;
  const bool large = saved.step != NOT_BEGUN || saved.factored;
  const bool planned = kind == orthogonal_compression(&r->outline, &r->fit.d) ||
                       (kind == GRAM_MATRIX && !gram_unsuited(&r->outline));
  return !large || planned || has_room_for_chain(&r->outline, &r->fit.d, kind);
}

PetscErrorCode reduction_store(reduction *r, bool may_be_stiff, store *s)
{
  svd_fit *f = &r->fit;
  EVEN_LAYOUT(short_side, f->head.comm, min64(r->outline.m, r->outline.n));
  if (store_version(s) == 1) return read_first_version(r, may_be_stiff, short_side, s);
  outset saved = {
      r->state,     r->attempt.step, f->chain.compression, r->state == REDUCED && f->chain.svd.factors,
      f->projected, f->head.stiff};
  TRY(store_shared(s, "dense.state", &saved, sizeof saved));
  if (store_reading(s)) {
    bool room = has_room_to_go_on(r, saved);
    TRY(broadcast_bytes(f->head.comm, &room, sizeof room));
    if (!room) return OK;
    r->state = (reduction_state)saved.state;
    r->attempt.step = (attempt_step)saved.step;
    f->chain.compression = (compression_kind)saved.compression;
    f->chain.penalised = f->e->L;
    f->projected = saved.projected;
    f->head.stiff = saved.stiff;
  }
  TRY(store_shared(s, "dense.remark", f->head.remark, sizeof f->head.remark));
  if (r->state == REDUCED) return store_chain(f, short_side, s);
  return r->attempt.step == NOT_BEGUN ? OK : store_attempt(r, short_side, s);
}
