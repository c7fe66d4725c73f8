#include "driver.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
  write_input("", data, size);
  return read_input(
      &(table_options){.targets = "2", .categorical = size % 2 ? "1" : NULL, .drop_missing = size % 3});
}
