#include "driver.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
  write_input("%%MatrixMarket ", data, size);
  return read_input(NULL);
}
