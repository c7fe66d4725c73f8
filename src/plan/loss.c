#include "plan/loss.h"

/* Huber (1964). The threshold keeps 95% of the efficiency of least squares under normal noise. */
#define HUBER_THRESHOLD 1.345

static double huber_weight(double size)
{
  return size > HUBER_THRESHOLD ? HUBER_THRESHOLD / size : 1;
}

static const loss losses[] = {
    {{"squares", "least squares"}, .weight = NULL},
    {{"huber", "squares up to 1.345 deviations, or K with huber:K, then linear: outliers count for less"},
     .weight = huber_weight,
     .threshold = HUBER_THRESHOLD},
    {{"l1", "the absolute value: a fit to the median"}, .weight = huber_weight, .absolute = true},
};

tikho_entry tikho_loss(int index)
{
  return index >= 0 && index < LENGTH(losses) ? losses[index].entry : (tikho_entry){0};
}

const loss *loss_named(const char *text)
{
  const size_t length = strcspn(text, ":");
  for (const loss *l = losses; l < losses + LENGTH(losses); l++)
    if (strlen(l->entry.name) == length && !strncmp(l->entry.name, text, length)) return l;
  return NULL;
}

double loss_size_factor(const char *text)
{
  const char *colon = strchr(text, ':');
  if (!colon) return 1;
  char *end;
  const double factor = loss_named(text)->threshold / strtod(colon + 1, &end);
  return !*end && factor > 0 && isfinite(factor) ? factor : NAN;
}
