#include "routes/factor/dealt_columns.h"

#include "parallel/redistribute.h"

static view view_of_own(const block *own, const layout *deal)
{
  view v = view_transposed(view_of_block(&(block){(layout *)deal, own->rows->size, own->values}));
  v.rows.stride = own->width;
  v.columns.stride = 1;
  return v;
}

PetscErrorCode columns_deal(const block *all, const layout *deal, const layout *whole, block *own)
{
  if (deal->processes == 1) return block_move(all, whole, own);
  TRY(block_create(whole, deal->count, own));
  return redistribute(deal->comm, view_of_block(all), view_of_own(own, deal));
}

PetscErrorCode columns_return(const block *own, const layout *deal, const layout *rows, block *all)
{
  TRY(block_create(rows, deal->size, all));
  if (deal->processes == 1) return PetscArraycpy(all->values, own->values, block_local_size(own));
  return redistribute(deal->comm, view_of_own(own, deal), view_of_block(all));
}
