/* --help, the manual page and docs/options.md are one text, made from the tables and set in three styles. */
#include "cli/commands.h"

#include "cli/option_table.h"

#include <ctype.h>
#include <slepcversion.h>

enum { TERM_WIDTH = 26, LINE_WIDTH = 100 };

static const char PURPOSE[] = "regularised least squares across MPI processes";

static const char DESCRIPTION[] =
    "Minimises sum w (A x + c - b)^2 + alpha |L (x - x0)|^2 for a whole grid of alpha and truncation ranks, "
    "and "
    "picks the best. Alpha is never squared. Run it under mpirun or srun, or alone as one process. FILE:NAME "
    "picks a variable, and a quoted glob reads row shards. What follows -- goes to PETSc and SLEPc.";

static const tikho_entry STATUSES[] = {
    {"0", "done"},
    {"1", "a fault in tikho"},
    {"2", "bad input or usage"},
    {"3", "results were written, but a chosen solution did not converge"},
    {"4", "resumed, but stopped before it got any further; it needs more time"},
    {"75", "stopped with a checkpoint; --resume continues"},
};

typedef struct {
  void (*heading)(const char *title);
  void (*item)(const char *term, const char *text); /* a paragraph has no term */
} style;

static void plain_heading(const char *title)
{
  printf("\n%s\n", title);
}

static void plain_item(const char *term, const char *text)
{
  const int margin = term ? TERM_WIDTH : 1;
  int column = term ? printf(*text ? "  %s " : "  %s", term) : 0;
  for (int length; *text; text += length + (text[length] == ' ')) {
    length = (int)strcspn(text, " ");
    if (column + 1 + length > LINE_WIDTH) {
      putchar('\n');
      column = 0;
    }
    column += printf("%*s %.*s", column < margin ? margin - column : 0, "", length, text);
  }
  putchar('\n');
}

static void roff_line(const char *request_name, const char *text)
{
  fputs(request_name, stdout);
  for (; *text; text++) printf(*text == '-' ? "\\%c" : "%c", *text);
  putchar('\n');
}

static void roff_heading(const char *title)
{
  fputs(".SH ", stdout);
  for (; *title; title++) putchar(toupper((unsigned char)*title));
  putchar('\n');
}

static void roff_item(const char *term, const char *text)
{
  roff_line(term ? ".TP\n.B " : ".PP", term ? term : "");
  roff_line("\\&", text);
}

static void markdown_heading(const char *title)
{
  printf("\n## %s\n\n| option | meaning |\n|---|---|\n", title);
}

/* A bar would end the cell, even between backquotes. */
static void markdown_item(const char *term, const char *text)
{
  fputs("| `", stdout);
  for (; *term; term++) printf(*term == '|' ? "\\%c" : "%c", *term);
  printf("` | %s |\n", text);
}

/* Here and below, COMMANDS stands for all of them. */
static void show_usage(const style *s, command wanted)
{
  s->heading("Synopsis");
  for (command c = 0; c < COMMANDS; c++) {
    const command_entry *entry = &COMMAND_TABLE[c];
    if (wanted != COMMANDS && wanted != c) continue;
    for (int i = 0; i < LENGTH(entry->forms) && entry->forms[i]; i++) {
      char form[LINE_WIDTH];
      snprintf(form, sizeof form, "tikho %s %s", entry->name, entry->forms[i]);
      s->item(form, "");
    }
  }
  s->heading("Commands");
  for (command c = 0; c < COMMANDS; c++)
    if (wanted == COMMANDS || wanted == c) s->item(COMMAND_TABLE[c].name, COMMAND_TABLE[c].summary);
}

static void show_options(const style *s, command wanted)
{
  const char *section = NULL;
  for (const option_entry *option = OPTION_TABLE; option < OPTION_TABLE + OPTION_COUNT; option++) {
    if (option->section) section = option->section;
    if (wanted != COMMANDS && !option_serves(option, wanted)) continue;
    if (section) s->heading(section);
    section = NULL;
    char term[LINE_WIDTH];
    snprintf(term, sizeof term, "--%s%s%s", option->name, option->value ? " " : "",
             option->value ? option->value : "");
    s->item(term, option->help);
  }
}

static void show_entries(const style *s, const char *title, tikho_entry (*entry)(int index))
{
  s->heading(title);
  for (int i = 0; entry(i).name; i++) s->item(entry(i).name, entry(i).summary);
}

static void show_help(const style *s, command wanted)
{
  const bool solves = wanted == COMMANDS || wanted == SOLVE || wanted == BENCH;
  show_usage(s, wanted);
  if (solves) {
    s->heading("Description");
    s->item(NULL, DESCRIPTION);
  }
  show_options(s, wanted);
  if (solves) show_entries(s, "Methods", tikho_method);
  if (solves) show_entries(s, "Rules", tikho_rule);
  if (solves) show_entries(s, "Penalties", tikho_penalty_kind);
  if (solves) show_entries(s, "Losses", tikho_loss);
  if (solves || wanted == GENERATE) show_entries(s, "Problems", gallery_entry);
  if (wanted != GENERATE) show_entries(s, "Formats", input_format);
  s->heading("Exit status");
  for (int i = 0; i < LENGTH(STATUSES); i++) s->item(STATUSES[i].name, STATUSES[i].summary);
}

static const style PLAIN_TEXT = {plain_heading, plain_item}, ROFF = {roff_heading, roff_item},
                   MARKDOWN = {markdown_heading, markdown_item};

static void print_options_page(void)
{
  puts("# Options\n\n<!-- `tikho --markdown` writes this page from src/cli/option_table.c. -->\n\n"
       "These are the options of [the program](command-line.md), with each default in brackets.\n"
       "[Python](python.md#options) takes those of `tikho solve` as keywords, with underscores for dashes.");
  show_options(&MARKDOWN, COMMANDS);
}

static void print_version(void)
{
  char mpi[MPI_MAX_LIBRARY_VERSION_STRING];
  int length;
  MPI_Get_library_version(mpi, &length);
  printf("tikho %s\nPETSc %d.%d with %zu-bit indices, SLEPc %d.%d, %.*s\n", TIKHO_VERSION,
         PETSC_VERSION_MAJOR, PETSC_VERSION_MINOR, 8 * sizeof(PetscInt), SLEPC_VERSION_MAJOR,
         SLEPC_VERSION_MINOR, (int)strcspn(mpi, ",\n"), mpi);
  show_entries(&PLAIN_TEXT, "Formats", input_format);
}

bool help_answer(int argc, char **argv, bool print)
{
  for (int i = 1; i < argc; i++) {
    const bool help = !strcmp(argv[i], "--help") || !strcmp(argv[i], "-h") || !strcmp(argv[1], "help");
    const bool version = !strcmp(argv[i], "--version"), manual = !strcmp(argv[i], "--man");
    if (print && help) {
      printf("tikho: %s\n", PURPOSE);
      show_help(&PLAIN_TEXT, command_named(argv[i == 1 && argc > 2 ? 2 : 1]));
    }
    if (print && version) print_version();
    if (print && manual) {
      printf(".TH TIKHO 1 \"\" \"tikho %s\"\n.SH NAME\ntikho \\- %s\n", TIKHO_VERSION, PURPOSE);
      show_help(&ROFF, COMMANDS);
    }
    const bool page = !strcmp(argv[i], "--markdown");
    if (print && page) print_options_page();
    if (help || version || manual || page) return true;
  }
  return false;
}
