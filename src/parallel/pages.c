#include "parallel/pages.h"

#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 1 << 21, CACHE_LINE = 64 };

/* The advice covers the allocator's own margins too, since it can only move a mapping that is all of one
 * kind. */
void pages_advise(void *array, size_t bytes)
{
  if (bytes < HUGE_PAGE) return;
  const size_t lead = (uintptr_t)array % (size_t)sysconf(_SC_PAGESIZE);
  (void)madvise((char *)array - lead, lead + bytes + 16, MADV_HUGEPAGE);
}

PetscErrorCode pages_reserve(pages *p, size_t bytes)
{
  if (bytes <= p->bytes) return OK;
  pages_destroy(p);
  const size_t alignment = bytes > HUGE_PAGE / 4 ? HUGE_PAGE : CACHE_LINE;
  p->bytes = (bytes + alignment - 1) / alignment * alignment;
  TRY(PetscMalloc(p->bytes + alignment, &p->allocation));
  p->start = p->allocation + -(uintptr_t)p->allocation % alignment;
  pages_advise(p->start, p->bytes);
  return OK;
}

void pages_destroy(pages *p)
{
  free_scratch(&p->allocation);
  *p = (pages){0};
}
