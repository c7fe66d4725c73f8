/* What the readers of HDF5's datasets and groups share. Nothing here is collective. */
#pragma once

#include "io/binary.h"

#ifdef TIKHO_HAVE_HDF5
#include <hdf5.h>

/* The bytes and slots of a cache that keeps a row of compressed chunks between panels. */
enum { CHUNK_CACHE = 1 << 25, CHUNK_SLOTS = 10007 };

static inline void hdf5_drop(hid_t *id)
{
  if (*id > 0) H5Idec_ref(*id);
}

#define HANDLE SCOPED(hdf5_drop) hid_t

static inline bool hdf5_has_attribute(hid_t object, const char *name)
{
  return H5Aexists(object, name) > 0;
}

attribute hdf5_attribute(hid_t object, const char *name);
/* The same as an attribute_reader, for the address of a handle. */
attribute hdf5_attribute_at(const void *object, const char *name);

/* Opens a dataset as `a`, which is named already. For `matlab`, its axes are reversed. */
PetscErrorCode hdf5_open_dataset(hid_t parent, const char *name, bool matlab, stored *s, raw_array *a);

/* Whether the object is a group that holds one sparse matrix. */
bool hdf5_is_sparse(hid_t object);
PetscErrorCode hdf5_open_sparse(hid_t group, stored *s);

/* Adds the files that hold a dataset's values to s->sources, and refuses it if one is lost. The depth is 0
 * but for the source of a virtual dataset. */
PetscErrorCode hdf5_find_sources(hid_t set, int depth, stored *s);
#endif
