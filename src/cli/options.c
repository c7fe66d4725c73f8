#include "cli/option_table.h"
#include "parallel/random.h"

#include <getopt.h>

enum { OPERAND = 1, FIRST_OPTION = 256 }; /* what getopt_long returns */

bool request_has(const request *r, const char *option)
{
  for (int row = 0; row < OPTION_COUNT; row++)
    if (!strcmp(option, OPTION_TABLE[row].name)) return r->given[row];
  return false;
}

static PetscErrorCode quote_line(int argc, char **argv, char **line)
{
  static const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@%";
  size_t size = sizeof "tikho";
  for (int i = 1; i < argc; i++) size += 4 * strlen(argv[i]) + 3;
  NEW(*line, size);
  char *end = stpcpy(*line, "tikho");
  for (int i = 1; i < argc; i++) {
    const bool plain = *argv[i] && !argv[i][strspn(argv[i], safe)];
    end = stpcpy(end, plain ? " " : " '");
    for (const char *c = argv[i]; *c; c++) end = *c == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, c, 1);
    end = stpcpy(end, plain ? "" : "'");
  }
  return OK;
}

static PetscErrorCode take_operand(const char *text, request *r)
{
  const command_entry *c = &COMMAND_TABLE[r->command];
  if (r->operand_count == c->most)
    return refuse("'%s' is one argument too many for %s; a glob of shards needs quotes", text, c->name);
  r->fingerprint += random_stream((uint64_t)r->operand_count, text);
  r->operands[r->operand_count++] = text;
  return OK;
}

static PetscErrorCode take_option(int row, const char *text, const char *second, request *r)
{
  const option_entry *option = &OPTION_TABLE[row];
  if (!option_serves(option, r->command))
    return refuse("--%s is not an option of %s", option->name, COMMAND_TABLE[r->command].name);
  if (r->given[row] && !(option->traits & REPEATABLE)) return refuse("--%s is given twice", option->name);
  if (!strncmp(text, "--", 2)) return refuse("--%s needs a value: %s", option->name, option->value);
  r->given[row] = true;
  if (!(option->traits & INCIDENTAL))
    r->fingerprint +=
        random_stream(random_stream(random_stream(0, option->name), text), second ? second : "");

  void *field = (char *)r + option->field;
  if (second) ((const char **)field)[1] = second;
  const PetscErrorCode outcome = option->parse(text, field);
  return outcome == TIKHO_ERR_INPUT ? refuse("--%s %s: %s", option->name, text, tikho_message()) : outcome;
}

static PetscErrorCode refuse_option(const char *word, const request *r)
{
  const char *name = COMMAND_TABLE[r->command].name;
  if (optopt >= FIRST_OPTION) {
    const option_entry *option = &OPTION_TABLE[optopt - FIRST_OPTION];
    return option->value ? refuse("--%s needs a value: %s", option->name, option->value)
                         : refuse("--%s takes no value", option->name);
  }
  if (word[1] != '-') return refuse("unknown option %s: ours have two dashes, and PETSc's go after --", word);
  return refuse("unknown option %s; see tikho %s --help", word, name);
}

/* argv starts at the command's name. */
static PetscErrorCode take_arguments(int argc, char **argv, request *r)
{
  SCRATCH(struct option, known, OPTION_COUNT + 1);
  for (int row = 0; row < OPTION_COUNT; row++)
    known[row] =
        (struct option){OPTION_TABLE[row].name, OPTION_TABLE[row].value != NULL, NULL, FIRST_OPTION + row};
  opterr = 0;
  optind = 0;
  for (;;) {
    const char *word = argv[optind ? optind : 1];
    const int found = getopt_long(argc, argv, "-", known, NULL);
    if (found == -1) return OK;
    if (found == OPERAND) {
      TRY(take_operand(optarg, r));
      continue;
    }
    if (found < FIRST_OPTION) return refuse_option(word, r);
    const int row = found - FIRST_OPTION;
    const bool paired = OPTION_TABLE[row].traits & PAIR && optind < argc && argv[optind][0] != '-';
    TRY(take_option(row, optarg ? optarg : "", paired ? argv[optind++] : NULL, r));
  }
}

/* Fills in what one option says of another. */
static PetscErrorCode draw_conclusions(request *r)
{
  if (r->command == GENERATE) r->gallery.name = r->operands[0];
  if (r->gallery.name && !request_has(r, "noise-level")) r->noise_level = 0.01;
  if ((r->sigma || r->covariance.count) && !request_has(r, "noise-std")) {
    r->solver.noise_std = 1;
    r->solver.noise_may_rise = true;
  }
  r->solver.estimate_ar1 = isnan(r->ar1);
  r->solver.seed = r->gallery.seed;
  r->solver.keep_svd = r->save_svd != NULL;

  const size_t name = strlen("checkerboard");
  r->checkerboard = r->recover && !strncmp(r->recover, "checkerboard", name) && strchr(":", r->recover[name]);
  if (r->checkerboard && r->recover[name] && parse_lengths(r->recover + name + 1, r->squares))
    return refuse("--recover %s: %s", r->recover, tikho_message());

  double folds;
  if (r->folds && read_number(r->folds, &folds)) {
    if (folds < 2 || folds > INT32_MAX || folds != floor(folds))
      return refuse("--folds %s: expected a whole number from 2, a file or a column's name", r->folds);
    r->solver.folds = (int)folds;
    r->folds = NULL;
  }
  return OK;
}

PetscErrorCode request_parse(int argc, char **argv, request *out)
{
  *out = (request){.gallery.seed = 1, .checkpoint_period = 600};
  if (argc < 2) return refuse("no command was given; see tikho --help");
  out->command = command_named(argv[1]);
  if (out->command == COMMANDS) return refuse("unknown command '%s'; see tikho --help", argv[1]);
  TRY(quote_line(argc, argv, &out->line));
  TRY(take_arguments(argc - 1, argv + 1, out));
  TRY(draw_conclusions(out));
  return refuse_conflicts(out);
}

void request_destroy(request *r)
{
  free_scratch(&r->line);
  free_scratch(&r->grid.alpha.values);
  free_scratch(&r->grid.rank.values);
  free_scratch(&r->grid.cutoff.values);
  free_scratch(&r->grid.steps.values);
  for (int i = 0; i < r->penalty.count; i++) {
    free_scratch(&r->penalty.terms[i].name);
    free_scratch(&r->penalty.terms[i].axis.values);
  }
}
