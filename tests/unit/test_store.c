#include "store/store.h"
#include "support/reference.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum { FINGERPRINT = 42, ROWS = 3, WIDTH = 2 };

typedef struct {
  int64_t step;
  double rows[ROWS * WIDTH];
  char own[16]; /* process p stores 3 p of these */
} sample;

static int process_in(MPI_Comm comm)
{
  int process;
  MPI_Comm_rank(comm, &process);
  return process;
}

static PetscErrorCode describe(MPI_Comm comm, store *s, sample *state)
{
  SCOPED(layout_destroy) layout *rows = NULL;
  TRY(layout_even(comm, ROWS, &rows));
  TRY(store_shared(s, "step", &state->step, sizeof state->step));
  TRY(store_block(s, "rows", &(block){rows, WIDTH, state->rows + rows->first * WIDTH}));
  TRY(sum_all(comm, store_reading(s) ? ROWS * WIDTH : 0, state->rows));
  if (store_same_processes(s)) TRY(store_local(s, "own", state->own, (size_t)rows->process * 3));
  return OK;
}

static PetscErrorCode save(const char *path, int64_t step)
{
  sample state = {step, {1, 2, 3, 4, 5, 6}, {0}};
  memset(state.own, 'a' + process_in(WORLD), sizeof state.own);
  store *s;
  TRY(store_create(WORLD, path, FINGERPRINT, &s));
  PetscErrorCode outcome = describe(WORLD, s, &state);
  if (!outcome) outcome = store_commit(s);
  TRY(store_destroy(&s));
  return outcome;
}

static PetscErrorCode load(MPI_Comm comm, const char *path, sample *state)
{
  store *s;
  *state = (sample){0};
  TRY(store_open(comm, path, &s));
  PetscErrorCode outcome = store_require(s, FINGERPRINT);
  if (!outcome) outcome = describe(comm, s, state);
  TRY(store_destroy(&s));
  return outcome;
}

static void check_saved(MPI_Comm comm, const char *path, int64_t step)
{
  sample state;
  MUST(load(comm, path, &state));
  assert_int_equal(state.step, step);
  for (int i = 0; i < ROWS * WIDTH; i++) NEAR(state.rows[i], i + 1, 0);
  for (int i = 0; i < 3 * process_in(comm); i++) assert_int_equal(state.own[i], 'a' + process_in(comm));
}

static void flip_bit(const char *path, off_t offset)
{
  MPI_Barrier(WORLD);
  if (process_in(WORLD) == 0) {
    const int file = open(path, O_RDWR);
    unsigned char byte;
    CHECK(pread(file, &byte, 1, offset) == 1, "no byte %ld", (long)offset);
    byte ^= 1U << offset % 8;
    CHECK(pwrite(file, &byte, 1, offset) == 1, "cannot write");
    close(file);
  }
  MPI_Barrier(WORLD);
}

/* Gives how many drafts of the path there are, and the name of the first. */
static size_t find_drafts(const char *path, char first[PATH_MAX])
{
  glob_t found = {0};
  snprintf(first, PATH_MAX, "%s.draft*", path);
  MPI_Barrier(WORLD);
  const size_t count = glob(first, 0, NULL, &found) ? 0 : found.gl_pathc;
  if (count) snprintf(first, PATH_MAX, "%s", found.gl_pathv[0]);
  globfree(&found);
  MPI_Barrier(WORLD);
  return count;
}

TEST(a_store_reads_back_on_any_process_count)
{
  const char *path = scratch_path("round-trip");
  MUST(save(path, 7));
  check_saved(WORLD, path, 7);
  check_saved(PETSC_COMM_SELF, path, 7);
}

TEST(a_missing_file_is_no_error_but_other_inputs_and_records_are)
{
  const char *path = scratch_path("mismatch");
  store *s;
  int32_t narrow;
  int64_t step;
  MUST(store_open(WORLD, path, &s));
  assert_null(s);
  MUST(save(path, 1));
  MUST(store_open(WORLD, path, &s));
  REFUSED(store_require(s, FINGERPRINT + 1), "other inputs or options");
  REFUSED(store_shared(s, "other", &step, sizeof step), "does not fit");
  REFUSED(store_shared(s, "step", &narrow, sizeof narrow), "does not fit");
  MUST(store_destroy(&s));
  REFUSED(store_create(WORLD, scratch_path("no/folder"), FINGERPRINT, &s), "No such file");
}

TEST(any_flipped_bit_and_a_lost_tail_are_refused)
{
  const char *path = scratch_path("damage");
  const off_t header = 48, label = 24,
              checked = header + 3 * label + (off_t)sizeof(double) * (1 + ROWS * WIDTH);
  sample loaded;
  MUST(save(path, 1));
  for (off_t offset = 0; offset < checked; offset += 3) {
    flip_bit(path, offset);
    REFUSED(load(WORLD, path, &loaded), "damaged");
    AT_MOST(loaded.step, 1);
    flip_bit(path, offset);
  }
  check_saved(WORLD, path, 1);
  if (process_in(WORLD) == 0) CHECK(truncate(path, checked - 1) == 0, "cannot truncate");
  REFUSED(load(WORLD, path, &loaded), "damaged");
}

TEST(a_failed_write_on_one_process_keeps_the_earlier_store)
{
  const char *path = scratch_path("full");
  struct rlimit usual;
  MUST(save(path, 1));
  getrlimit(RLIMIT_FSIZE, &usual);
  signal(SIGXFSZ, SIG_IGN);
  if (process_in(WORLD) == 0) setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max});
  const PetscErrorCode outcome = save(path, 2);
  setrlimit(RLIMIT_FSIZE, &usual);
  REFUSED(outcome, "File too large");
  check_saved(WORLD, path, 1);
  assert_int_equal(find_drafts(path, (char[PATH_MAX]){0}), 0);
}

/* So large that every process writes pages of its own at once. */
static PetscErrorCode put_large_block(store *s)
{
  EVEN_LAYOUT(rows, WORLD, 100000);
  SCRATCH_BLOCK(ones, rows, 1);
  block_fill(&ones, 1);
  return store_block(s, "ones", &ones);
}

TEST(a_failed_write_on_the_last_process_is_refused_by_all)
{
  store *s;
  int processes;
  struct rlimit usual;
  MPI_Comm_size(WORLD, &processes);
  MUST(store_create(WORLD, scratch_path("last"), FINGERPRINT, &s));
  getrlimit(RLIMIT_FSIZE, &usual);
  signal(SIGXFSZ, SIG_IGN);
  if (process_in(WORLD) == processes - 1) setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max});
  MUST(put_large_block(s));
  setrlimit(RLIMIT_FSIZE, &usual);
  REFUSED(store_commit(s), "File too large");
  MUST(store_destroy(&s));
}

TEST(a_draft_that_does_not_read_back_keeps_the_earlier_store)
{
  const char *path = scratch_path("verified");
  char draft[PATH_MAX];
  store *s;
  MUST(save(path, 1));
  MUST(store_create(WORLD, path, FINGERPRINT, &s));
  MUST(put_large_block(s));
  assert_int_equal(find_drafts(path, draft), 1);
  flip_bit(draft, 70001);
  REFUSED(store_commit(s), "did not read back");
  MUST(store_destroy(&s));
  check_saved(WORLD, path, 1);
}

TEST(the_draft_of_a_killed_job_is_removed_and_its_name_is_not_used_again)
{
  const char *path = scratch_path("drafts");
  char names[2][PATH_MAX];
  store *s[2];
  for (int i = 0; i < 2; i++) {
    MUST(store_create(WORLD, path, FINGERPRINT, &s[i]));
    assert_int_equal(find_drafts(path, names[i]), 1);
  }
  assert_string_not_equal(names[0], names[1]);
  for (int i = 0; i < 2; i++) MUST(store_destroy(&s[i]));
}

TESTS(CASE(a_failed_write_on_the_last_process_is_refused_by_all),
      CASE(a_draft_that_does_not_read_back_keeps_the_earlier_store),
      CASE(the_draft_of_a_killed_job_is_removed_and_its_name_is_not_used_again),
      CASE(a_store_reads_back_on_any_process_count),
      CASE(a_missing_file_is_no_error_but_other_inputs_and_records_are),
      CASE(any_flipped_bit_and_a_lost_tail_are_refused),
      CASE(a_failed_write_on_one_process_keeps_the_earlier_store))
