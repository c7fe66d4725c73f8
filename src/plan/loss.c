#include "plan/loss.h"

/* Huber (1964). The threshold keeps 95% of the efficiency of least squares under normal noise. */
static double huber_weight(double size)
{
  const double threshold = 1.345;
  return size > threshold ? threshold / size : 1;
}

static const loss losses[] = {
    {{"squares", "least squares"}, NULL},
    {{"huber", "squares up to 1.345 deviations, then linear: outliers count for less"}, huber_weight},
};

tikho_entry tikho_loss(int index)
{
  return index >= 0 && index < LENGTH(losses) ? losses[index].entry : (tikho_entry){0};
}

const loss *loss_named(const char *name)
{
  for (int i = 0; i < LENGTH(losses); i++)
    if (!strcmp(losses[i].entry.name, name)) return &losses[i];
  return NULL;
}
