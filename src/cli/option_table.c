#include "cli/option_table.h"

const command_entry COMMAND_TABLE[COMMANDS] = {
    [SOLVE] = {"solve",
               "sweep a grid of regularisation parameters, choose one, and write a run's folder",
               {"A B", "TABLE --target COLS", "--problem NAME --size N"},
               0,
               2},
    [PREDICT] = {"predict",
                 "apply a finished run to new rows, and score it if their targets are there",
                 {"RUN A [B] --out FILE"},
                 2,
                 3},
    [GENERATE] = {"generate", "write a test problem as A, b and x_true", {"NAME --size N --out DIR"}, 1, 1},
    [INFO] = {"info", "show a file's shape, type, nonzeros and variables", {"FILE"}, 1, 1},
    [BENCH] = {"bench",
               "compare methods and rules; --problem, --size, --method and --select take lists",
               {"--problem NAMES --size SIZES", "A B --truth FILE"},
               0,
               2},
};

command command_named(const char *name)
{
  command c = 0;
  while (c < COMMANDS && strcmp(name, COMMAND_TABLE[c].name) != 0) c++;
  return c;
}

enum {
  SOLVING = 1 << SOLVE,
  PREDICTING = 1 << PREDICT,
  BENCHING = 1 << BENCH,
  FITTING = SOLVING | BENCHING,
  BUILDING = FITTING | 1 << GENERATE,
  WRITING = BUILDING | PREDICTING,
  READING = FITTING | PREDICTING | 1 << INFO,
};

#define AT(member) offsetof(request, member)
#define SECTION(title, ...) \
  {                         \
    __VA_ARGS__, title      \
  }
#define OPTION(...)   \
  {                   \
    __VA_ARGS__, NULL \
  }

const option_entry OPTION_TABLE[] = {
    SECTION("Test problems", "problem", "NAME", FITTING, parse_text, AT(gallery.name),
            "a built-in problem instead of files; NAME:key=value,... sets its parameters"),
    OPTION("size", "N", BUILDING | AXES, parse_text, AT(gallery.size),
           "its size: N, or axes such as 256x256"),
    OPTION("noise-level", "E", BUILDING, parse_level, AT(noise_level),
           "add noise of E times b's root mean square (0.01 for a built-in problem, 0 for files)"),
    OPTION("noise-correlation", "R", BUILDING, parse_correlation, AT(noise_correlation),
           "the correlation of that noise between neighbouring rows (0)"),
    OPTION("seed", "N", BUILDING, parse_seed, AT(gallery.seed),
           "the seed of problems, noise, shuffles and probes (1)"),
    OPTION("draws", "N", BENCHING, parse_count, AT(draws), "draws of the noise for each case"),

    SECTION("Tables", "target", "COLS", FITTING, parse_text, AT(table.targets),
            "the columns to fit; COLS is a list of names and globs"),
    OPTION("features", "COLS", FITTING, parse_text, AT(table.features),
           "the columns to fit them by (the rest)"),
    OPTION("drop", "COLS", FITTING, parse_text, AT(table.drop), "columns to leave out"),
    OPTION("categorical", "COLS", FITTING, parse_text, AT(table.categorical),
           "columns of labels: each level but the first gets a 0/1 column"),
    OPTION("drop-missing", NULL, FITTING | PREDICTING, parse_flag, AT(table.drop_missing),
           "leave out rows with a missing value"),

    SECTION("Reading files", "missing", "CODE", READING, parse_missing, AT(conventions.missing),
            "what stands for a missing value in the data, such as -999; or a list of them"),
    OPTION("header", "FILE", READING | REPEATABLE, parse_file, AT(conventions.header),
           "the first row of numbers in this input is a header or a count; repeat it for others"),
    OPTION("no-header", "FILE", READING | REPEATABLE, parse_file, AT(conventions.no_header),
           "that row is data"),
    OPTION("decimal", "MARK", READING, parse_decimal, AT(conventions.decimal),
           "point or comma: the decimal mark in tables; the other may then stand between thousands"),

    SECTION("The grid", "alpha", "SPEC", FITTING, parse_reals, AT(grid.alpha),
            "0.1, a list 1,0.1, log-spaced 1e-8:1e2:50, or auto (the default); 0 is least squares"),
    OPTION("damp", "SPEC", FITTING, parse_squares, AT(grid.alpha), "the same, with alpha = damp^2"),
    OPTION("rank", "SPEC", FITTING, parse_integers, AT(grid.rank),
           "truncation ranks: 5, 1,2,5, 1:200 or auto; with --alpha, every pair"),
    OPTION("cutoff", "S", FITTING, parse_reals, AT(grid.cutoff), "keep the singular values above S"),
    OPTION("steps", "SPEC", FITTING, parse_integers, AT(grid.steps),
           "steps of gradient descent from zero: 100, 1:50, log-spaced 1:1e6:30, or auto"),

    SECTION("Choosing", "select", "RULE", FITTING, parse_text, AT(solver.rule),
            "the rule that chooses a grid point (auto)"),
    OPTION("shared", NULL, FITTING, parse_flag, AT(solver.shared), "one choice for all targets"),
    OPTION("one-se", NULL, FITTING, parse_flag, AT(solver.one_se),
           "the most regularised point within one standard error of the best"),
    OPTION("noise-std", "S", FITTING, parse_positive, AT(solver.noise_std),
           "the standard deviation of one datum (estimated)"),
    OPTION("folds", "K|FILE|COL", FITTING | PER_DATUM, parse_text, AT(folds),
           "K runs of consecutive rows (5), or a label for each row; implies --select cv"),
    OPTION("shuffle", NULL, FITTING, parse_flag, AT(solver.shuffle),
           "deal the rows to the K folds at random"),
    OPTION("holdout", "A [B]", FITTING | PAIR | PER_DATUM, parse_text, AT(holdout),
           "held-out rows, as two files or one table; implies --select holdout"),
    OPTION("holdout-covariates", "FILE", FITTING | PER_DATUM, parse_text, AT(holdout_covariates),
           "the covariates of those rows"),

    SECTION("The objective", "weights", "FILE|COL", FITTING | PER_DATUM, parse_text, AT(weights),
            "a weight for each row"),
    OPTION("sigma", "FILE|COL", FITTING | PER_DATUM, parse_text, AT(sigma),
           "a standard deviation s for each row: the weight is 1/s^2, and the noise is 1 unless the residual "
           "shows more"),
    OPTION("loss", "NAME[:K]", FITTING, parse_text, AT(solver.loss), "what a residual costs (squares)"),
    OPTION("intercept", NULL, FITTING, parse_flag, AT(intercept),
           "fit an unpenalised constant (on for tables and svmlight)"),
    OPTION("no-intercept", NULL, FITTING, parse_flag, AT(no_intercept), "fit none"),
    OPTION("covariates", "FILE", FITTING | PREDICTING | PER_DATUM, parse_text, AT(covariates),
           "further columns Z, which are unpenalised, unbounded and outside the shape"),
    OPTION("unpenalized", "COLS", FITTING, parse_text, AT(unpenalized),
           "the same for columns of a table, or of A by number from 1, such as 1,2 or 1:5"),
    OPTION("standardize", NULL, FITTING, parse_flag, AT(standardize),
           "penalise the columns as if scaled to unit population deviation"),
    OPTION("penalty", "P[*W]", FITTING | REPEATABLE | PER_UNKNOWN, parse_penalty, AT(penalty),
           "L is W times a named penalty, a matrix or a diagonal; repeat it to stack terms. W may be auto, "
           "or a SPEC to sweep"),
    OPTION("column-groups", "FILE|COLS", FITTING | REPEATABLE | PER_UNKNOWN, parse_file, AT(column_groups),
           "an alpha for each group of columns: a label for each column, or COLS repeated for a table"),
    OPTION("shape", "AXES", FITTING | AXES, parse_shape, AT(shape),
           "the grid of the unknowns, such as 256x256, for L and the picture"),
    OPTION("mask", "FILE", FITTING | PER_UNKNOWN, parse_text, AT(mask),
           "an array that gives the shape; its nonzero cells are the unknowns"),
    OPTION("spacing", "DX,DY[,DZ]", FITTING, parse_lengths, AT(spacing),
           "the size of a cell along each axis of the shape, in that order (1)"),
    OPTION("prior", "V", FITTING | PER_UNKNOWN, parse_text, AT(prior), "x0: a number or a file"),
    OPTION("lower", "V", FITTING | PER_UNKNOWN, parse_text, AT(lower),
           "a lower bound on x: a number or a file"),
    OPTION("upper", "V", FITTING | PER_UNKNOWN, parse_text, AT(upper),
           "an upper bound on x: a number or a file"),

    SECTION("The noise", "covariance", "FILE", FITTING | REPEATABLE | PER_UNKNOWN, parse_file, AT(covariance),
            "the covariance of the rows, dense or sparse; repeat it for blocks along the diagonal"),
    OPTION("ar1", "R", FITTING, parse_ar1, AT(ar1),
           "the correlation of the noise in neighbouring rows of a group, or auto to estimate it"),
    OPTION("row-groups", "FILE|COL", FITTING | PER_DATUM, parse_text, AT(row_groups),
           "a label for each row, such as its data set; groups.csv has the misfit of each"),
    OPTION("balance", NULL, FITTING, parse_flag, AT(solver.balance),
           "estimate the variance of each row group, and weight by it"),

    SECTION("The method", "method", "NAME", FITTING, parse_text, AT(solver.method), "the route (auto)"),
    OPTION(
        "tol", "T", FITTING, parse_tolerance, AT(solver.tol),
        "the relative error in x at which iterations stop (1e-6); with tv or l1, that in optimality (1e-3)"),
    OPTION("max-iter", "N", FITTING, parse_count, AT(solver.max_iterations), "a limit on the iterations"),
    OPTION("start", "V", FITTING | INCIDENTAL | PER_UNKNOWN, parse_text, AT(start),
           "a first guess at x, which changes the work and not the answer: a number or a file"),
    OPTION("memory", "SIZE", READING | INCIDENTAL, parse_bytes, AT(solver.memory),
           "what each process may use, such as 4G (its share of the node or the job)"),
    OPTION("use-svd", "DIR", SOLVING, parse_text, AT(use_svd), "solve from what --save-svd kept for this A"),

    SECTION("Results", "out", "PATH", WRITING | INCIDENTAL, parse_text, AT(out),
            "where to write; a run takes a fresh tikho-run, tikho-run.1, ... without it"),
    OPTION("overwrite", NULL, WRITING | INCIDENTAL, parse_flag, AT(overwrite),
           "replace finished results or a checkpoint there"),
    OPTION("format", "F", SOLVING | PREDICTING, parse_text, AT(format),
           "npy, mtx, csv, petsc or hdf5: a second copy of x, or the format of predictions (by --out)"),
    OPTION("all-targets", NULL, SOLVING, parse_flag, AT(solver.all_targets),
           "every target in summary.json and sweep.csv, not the first 100"),
    OPTION("truth", "FILE", FITTING | PER_UNKNOWN, parse_text, AT(truth),
           "the true x, to report errors against"),
    OPTION("uncertainty", NULL, SOLVING, parse_flag, AT(solver.uncertainty),
           "write the posterior deviation and the resolution of each unknown"),
    OPTION("ensemble", "N", SOLVING, parse_count, AT(solver.ensemble),
           "refit N noisy copies of b, and write the solutions and their spread"),
    OPTION("recover", "MODEL", SOLVING | PER_UNKNOWN, parse_text, AT(recover),
           "write what the choice would return for a model: a file, or checkerboard[:SIZE]"),
    OPTION("save-path", NULL, SOLVING, parse_flag, AT(save_path), "write x for every row of sweep.csv"),
    OPTION("save-svd", "DIR", SOLVING, parse_text, AT(save_svd), "keep sigma, U and V"),

    SECTION("The job", "dry-run", NULL, SOLVING | INCIDENTAL, parse_flag, AT(dry_run),
            "print the plan and its memory, and stop"),
    OPTION("processes", "N", FITTING | INCIDENTAL, parse_count, AT(processes),
           "make that plan for N processes; in bench, solve each case on N"),
    OPTION("resume", NULL, FITTING | INCIDENTAL, parse_flag, AT(resume),
           "continue from the checkpoint in --out; start if there is none; do nothing if finished"),
    OPTION("checkpoint-every", "T", SOLVING | INCIDENTAL, parse_level, AT(checkpoint_period),
           "seconds between checkpoints (600); SIGUSR1 and SIGTERM write one and stop"),
    OPTION("quiet", NULL, FITTING | INCIDENTAL, parse_flag, AT(quiet), "show no progress"),
};

const int OPTION_COUNT = LENGTH(OPTION_TABLE);
_Static_assert(LENGTH(OPTION_TABLE) <= MAX_OPTIONS, "request.given has a place for each option");
