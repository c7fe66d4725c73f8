/* A mutated archive would only fail its checksums, so the input is its members, .npy files end to end. */
#include "driver.h"

#include <zip.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
  static const char *const names[] = {"format.npy", "shape.npy", "data.npy",    "indices.npy", "indptr.npy",
                                      "row.npy",    "col.npy",   "offsets.npy", "coords.npy"};
  zip_t *archive = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
  REQUIRE(archive);
  const uint8_t *end = data + size;
  for (int k = 0; k < LENGTH(names) && data < end; k++) {
    const uint8_t *next = memmem(data + 1, (size_t)(end - data - 1), "\x93NUMPY", 6);
    if (!next) next = end;
    const zip_int64_t index =
        zip_file_add(archive, names[k], zip_source_buffer(archive, data, (zip_uint64_t)(next - data), 0), 0);
    REQUIRE(index >= 0 && !zip_set_file_compression(archive, (zip_uint64_t)index,
                                                    k == 2 && size % 2 ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 1));
    data = next;
  }
  REQUIRE(!zip_close(archive));
  return read_input(NULL);
}
