#include "gallery/gallery.h"

#include "gallery/family.h"
#include "matrix/digest.h"
#include "parallel/random.h"

static const family *const families[] = {
    &shaw_family,    &phillips_family,  &baart_family,     &foxgood_family, &gravity_family,
    &heat_family,    &deriv2_family,    &i_laplace_family, &blur_family,    &tomo_family,
    &seismic_family, &collinear_family, &spectrum_family,  &random_family};

tikho_entry gallery_entry(int index)
{
  return index >= 0 && index < LENGTH(families) ? families[index]->entry : (tikho_entry){0};
}

static PetscErrorCode read_request(const gallery_request *request, recipe *r)
{
  const size_t length = strcspn(request->name, ":");
  char known[256] = "";
  for (int i = 0; i < LENGTH(families); i++) {
    const char *name = families[i]->entry.name;
    if (strlen(name) == length && !strncmp(name, request->name, length)) {
      TRY(recipe_parse(families[i], request->name + length, request->size, r));
      r->stream = random_stream(request->seed, name);
      if (request->stream && r->storage == TIKHO_DENSE) r->storage = TIKHO_STREAMED;
      return OK;
    }
    TRY(PetscStrlcat(known, i ? ", " : "", sizeof known));
    TRY(PetscStrlcat(known, name, sizeof known));
  }
  return refuse("there is no problem '%.*s': choose from %s", (int)length, request->name, known);
}

PetscErrorCode gallery_outline(const gallery_request *request, tikho_outline *outline, int64_t shape[3])
{
  recipe r;
  TRY(read_request(request, &r));
  outline->m = r.m;
  outline->n = r.n;
  outline->targets = 1;
  outline->storage = r.storage;
  outline->nonzeros = r.nonzeros;
  memcpy(shape, r.shape, sizeof r.shape);
  return OK;
}

/* The stream stands for the family and the seed. */
static uint64_t recipe_hash(const recipe *r)
{
  uint64_t hash = r->stream + row_digest(0, MAX_PARAMETERS, NULL, r->value);
  for (int axis = 0; axis < r->axes; axis++) hash = random_bits(hash, r->size[axis]);
  return hash;
}

PetscErrorCode gallery_create(MPI_Comm comm, const gallery_request *request, gallery_problem *out)
{
  recipe r;
  *out = (gallery_problem){0};
  TRY(read_request(request, &r));
  if (r.family->prepare) TRY(r.family->prepare(&r));
  memcpy(out->shape, r.shape, sizeof r.shape);
  TRY(recipe_build(comm, &r, &out->A));

  SCRATCH_BLOCK(x, out->A->columns, 1);
  SCRATCH_BLOCK(b, out->A->rows, 1);
  for (int64_t j = 0; j < x.rows->count; j++) x.values[j] = r.family->truth(&r, x.rows->first + j);
  if (r.storage != TIKHO_STREAMED) FREE(r.table);
  TRY(matrix_multiply(out->A, &x, &b));
  TRY(matrix_from_block(&x, &out->x));
  TRY(matrix_from_block(&b, &out->b));
  const uint64_t hash = recipe_hash(&r);
  out->A->recipe = random_stream(hash, "A");
  out->b->recipe = random_stream(hash, "b");
  out->x->recipe = random_stream(hash, "x");
  return OK;
}

PetscErrorCode gallery_destroy(gallery_problem *problem)
{
  TRY(tikho_matrix_destroy(&problem->A));
  TRY(tikho_matrix_destroy(&problem->b));
  return tikho_matrix_destroy(&problem->x);
}
