#include "driver.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
  write_input("1 1:1\n", data, size);
  return read_input(&(input_options){0});
}
