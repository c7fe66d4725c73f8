#include "driver.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
  write_input("", data, size);
  conventions given = {.header = {size % 5 == 0, {"*"}}, .decimal = "\0\0\0\0\0.,"[size % 7]};
  REQUIRE(!missing_parse(size % 11 ? NULL : "-9,x", &given.missing));
  return read_input(&(input_options){
      .dataset = {.targets = "2", .categorical = size % 2 ? "1" : NULL, .drop_missing = size % 3},
      .conventions = given});
}
