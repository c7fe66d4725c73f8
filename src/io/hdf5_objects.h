/* What the readers of HDF5's datasets and groups share. Nothing here is collective. */
#pragma once

#include "io/stored.h"

/* The bytes and slots of a cache that keeps a row of compressed chunks between panels. */
enum { CHUNK_CACHE = 1 << 25, CHUNK_SLOTS = 10007 };

/* The buffer_bytes of a compressed array: that cache, and a chunk of so many values before and after its
 * filter. */
static inline double hdf5_buffer_bytes(const raw_array *a, double chunk_values)
{
  return fmin(CHUNK_CACHE, (double)(a->m * a->n * a->type.size)) + 2 * chunk_values * a->type.size;
}

/* Whether the file holds HDF5's signature, which a user block moves to 512, 1024, 2048, ... bytes. */
bool hdf5_has_signature(const file_start *start);

#ifdef TIKHO_HAVE_HDF5
#include <hdf5.h>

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

/* Opens a dataset as `a`, which is named already. For `matlab`, its axes are reversed. */
PetscErrorCode hdf5_open_dataset(hid_t parent, const char *name, bool matlab, stored *s, raw_array *a);

/* Whether the object is a group that holds one sparse matrix. */
bool hdf5_is_sparse(hid_t object);
PetscErrorCode hdf5_open_sparse(hid_t group, stored *s);

bool hdf5_is_virtual(hid_t set);
/* Adds the files that hold a dataset's values to s->sources, and refuses it if one is lost. */
PetscErrorCode hdf5_find_sources(hid_t set, stored *s);

/* Whether the netCDF library wrote the file, and would read all of it rightly. */
bool hdf5_is_netcdf(const char *path);
#endif
