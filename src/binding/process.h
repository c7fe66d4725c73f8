/* Working inside another program's process. */
#pragma once

#include "parallel/status.h"

#include <locale.h>

/* Numbers are read and written with a decimal point, whatever the host's locale, to the end of the scope. */
#define IN_C_LOCALE \
  SCOPED(leave_c_locale) __attribute__((unused)) const locale_t hosts_locale = enter_c_locale()

locale_t enter_c_locale(void);
void leave_c_locale(const locale_t *hosts);
