/* What stands behind the public interface: the user's problem, its equations, a core, and the last sweep. */
#pragma once

#include "problem/operator_checks.h"
#include "solver/weights.h"
#include "sweep/sweep.h"

struct tikho_solver {
  MPI_Comm comm;
  PetscContainer comm_holder; /* of comm, or NULL */
  tikho_problem given;        /* with its own copy of the penalty's terms */
  snapshot *snapshots;        /* of each borrowed matrix in it, by given_matrix's index; NULL unless set up */
  tikho_options options;      /* complete */
  monitor monitor;
  uint64_t digest; /* of the given problem; 0 until a checkpoint needs it */
  double setup_seconds;

  inputs in;
  block given_weights; /* the user's, or ones, while the inputs' are those of a loss */
  loss_round round;
  penalty_weights weights;
  kept_compression kept; /* while a sweep chooses or maps those */
  folds folds;
  problem problem;
  block start;   /* in the units of the equations */
  bool thorough; /* as in a demand */
  bool by_runs;  /* as in a specification */
  double *grid_values;
  core core;
  sweep sweep;
  block solutions, left_vectors, sigma; /* for calls after a sweep */
};

typedef struct tikho_solver solver;
