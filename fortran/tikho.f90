! tikho for Fortran 2018. The types and calls are those of tikho_plain.h, which documents them.
!
! Matrices and solvers are type(c_ptr). A communicator is the integer of `use mpi`, or comm%MPI_VAL of `use mpi_f08`.
! Sizes are integer(c_int64_t), and indices count from 0 as in C, unless a call says otherwise.
module tikho
  use, intrinsic :: iso_c_binding
  implicit none
  private :: from_vector64, from_vector32, from_array64, from_array32, from_csr32, from_csr64, fetch_vector, fetch_array
  private :: from_corners, from_compressed, kept_string, kept_strings

  integer(c_int), parameter :: TIKHO_ERR_INPUT = 120, TIKHO_STOPPED = 121
  integer(c_int64_t), parameter :: TIKHO_UNSET = -1

  enum, bind(c)
    enumerator :: TIKHO_FLOAT64, TIKHO_FLOAT32, TIKHO_INT64, TIKHO_INT32
  end enum

  enum, bind(c)
    enumerator :: TIKHO_CONTINUE, TIKHO_SAVE, TIKHO_STOP
  end enum

  type, bind(c) :: tikho_csr
    integer(c_int) :: index_type, value_type, base
    type(c_ptr) :: offsets, indices, values
  end type

  type, bind(c) :: tikho_array
    integer(c_int64_t) :: rows, columns, first, count
    type(c_ptr) :: values
  end type

  ! ---- What is asked for. Every component has its default ----

  type, bind(c) :: tikho_penalty
    type(c_ptr) :: name = c_null_ptr, L = c_null_ptr
    real(c_double) :: weight = 1
  end type

  ! The shape has its fastest axis last, so that of x(nx, ny) is [ny, nx, 0].
  type, bind(c) :: tikho_problem
    type(c_ptr) :: A = c_null_ptr, B = c_null_ptr, weights = c_null_ptr
    logical(c_bool) :: intercept = .false., standardize = .false.
    integer(c_int) :: penalty_terms = 0
    type(c_ptr) :: penalty = c_null_ptr
    integer(c_int64_t) :: shape(3) = 0
    type(c_ptr) :: prior = c_null_ptr, lower = c_null_ptr, upper = c_null_ptr
    type(c_ptr) :: folds = c_null_ptr, holdout_A = c_null_ptr, holdout_B = c_null_ptr
    type(c_ptr) :: truth = c_null_ptr, model = c_null_ptr
    type(c_ptr) :: U = c_null_ptr, sigma = c_null_ptr, V = c_null_ptr
    type(c_ptr) :: start = c_null_ptr
    type(c_ptr) :: row_groups = c_null_ptr
    integer(c_int) :: covariance_blocks = 0
    type(c_ptr) :: covariance = c_null_ptr
    real(c_double) :: ar1 = 0
    type(c_ptr) :: mask = c_null_ptr
    real(c_double) :: spacing(3) = 0
    type(c_ptr) :: weight_axes = c_null_ptr, column_groups = c_null_ptr
    type(c_ptr) :: covariates = c_null_ptr, holdout_covariates = c_null_ptr
    integer(c_int64_t) :: unpenalized_count = 0
    type(c_ptr) :: unpenalized = c_null_ptr
  end type

  type, bind(c) :: tikho_point
    real(c_double) :: alpha = 0
    integer(c_int64_t) :: rank = TIKHO_UNSET, steps = TIKHO_UNSET
  end type

  type, bind(c) :: tikho_axis
    integer(c_int64_t) :: count = 0
    type(c_ptr) :: values = c_null_ptr
    logical(c_bool) :: automatic = .false.
  end type

  type, bind(c) :: tikho_grid
    type(tikho_axis) :: alpha = tikho_axis(), rank = tikho_axis(), cutoff = tikho_axis(), steps = tikho_axis()
  end type

  type, bind(c) :: tikho_progress
    type(c_ptr) :: phase
    integer(c_int64_t) :: iterations
    real(c_double) :: fraction
  end type

  ! Strings come from tikho_string, and the monitor from c_funloc of a tikho_monitor.
  type, bind(c) :: tikho_options
    type(c_ptr) :: method = c_null_ptr, rule = c_null_ptr
    real(c_double) :: tol = 0
    integer(c_int64_t) :: max_iterations = 0
    real(c_double) :: memory = 0, noise_std = 0
    integer(c_int) :: folds = 0
    logical(c_bool) :: shuffle = .false., shared = .false., one_se = .false., all_targets = .false.
    logical(c_bool) :: uncertainty = .false., keep_svd = .false.
    integer(c_int64_t) :: ensemble = 0, seed = 0
    type(c_funptr) :: monitor = c_null_funptr
    type(c_ptr) :: monitor_context = c_null_ptr, checkpoint = c_null_ptr
    logical(c_bool) :: resume = .false.
    type(c_ptr) :: loss = c_null_ptr
    logical(c_bool) :: noise_may_rise = .false.
    logical(c_bool) :: balance = .false., estimate_ar1 = .false.
  end type

  ! ---- Results. tikho_text reads a string, and c_f_pointer a list ----

  type, bind(c) :: tikho_plan
    type(c_ptr) :: method, rule
    character(kind=c_char) :: reason(200)
    integer(c_int) :: grid_rows, grid_columns
    real(c_double) :: bytes, budget
    integer(c_int) :: suggested_processes
  end type

  type, bind(c) :: tikho_pick
    type(c_ptr) :: rule
    type(tikho_point) :: point
  end type

  type, bind(c) :: tikho_choice
    type(tikho_point) :: point
    real(c_double) :: residual_norm, solution_norm, dof, intercept, noise_std, error
    logical(c_bool) :: converged, at_edge
    integer(c_int) :: pick_count
    type(c_ptr) :: picks
    real(c_double) :: chi_squared, noise_correlation
  end type

  type, bind(c) :: tikho_column
    type(c_ptr) :: name, values
  end type

  type, bind(c) :: tikho_group
    integer(c_int64_t) :: target
    real(c_double) :: label
    integer(c_int64_t) :: rows
    real(c_double) :: error, chi_squared, weight
  end type

  type, bind(c) :: tikho_table
    integer(c_int64_t) :: rows, columns
    type(c_ptr) :: names, values
  end type

  type, bind(c) :: tikho_warning
    type(c_ptr) :: code
    character(kind=c_char) :: text(400)
  end type

  type, bind(c) :: tikho_spectrum
    integer(c_int64_t) :: count
    type(c_ptr) :: sigma, beta, filter
    logical(c_bool) :: ritz
  end type

  type, bind(c) :: tikho_history
    integer(c_int64_t) :: count
    type(c_ptr) :: iteration, error
  end type

  type, bind(c) :: tikho_seconds
    real(c_double) :: reduce, sweep, expand
  end type

  type, bind(c) :: tikho_result
    integer(c_int64_t) :: m, n, targets, iterations
    type(tikho_plan) :: plan
    integer(c_int64_t) :: point_count, swept_targets
    type(c_ptr) :: points
    integer(c_int) :: column_count
    type(c_ptr) :: columns, score, choices
    type(tikho_array) :: x, residual, x_std, resolution, x_std_error, resolution_error, recovered
    type(tikho_array) :: ensemble, ensemble_std
    type(tikho_spectrum) :: spectrum
    type(tikho_history) :: history
    integer(c_int) :: warning_count
    type(c_ptr) :: warnings
    type(tikho_seconds) :: seconds
    integer(c_int64_t) :: group_count
    type(c_ptr) :: groups
    integer(c_int) :: penalty_terms
    type(c_ptr) :: penalty_weights
    type(tikho_array) :: alphas
    type(tikho_table) :: variances, score_map
    type(tikho_array) :: covariates
  end type

  ! ---- Calls. Each gives 0, TIKHO_ERR_INPUT, TIKHO_STOPPED or a fault ----

  abstract interface
    integer(c_int) function tikho_product(context, in, out) bind(c)
      import
      type(c_ptr), value :: context
      real(c_double), intent(in) :: in(*)
      real(c_double), intent(out) :: out(*)
    end function

    integer(c_int) function tikho_monitor(progress, context) bind(c)
      import
      type(tikho_progress), intent(in) :: progress
      type(c_ptr), value :: context
    end function
  end interface

  interface
    integer(c_int) function tikho_comm_world() bind(c)
      import
    end function

    integer(c_int) function tikho_comm_self() bind(c)
      import
    end function

    integer(c_int) function tikho_matrix_destroy(matrix) bind(c)
      import
      type(c_ptr), intent(inout) :: matrix
    end function

    integer(c_int) function tikho_create(problem, options, solver) bind(c)
      import
      type(tikho_problem), intent(in) :: problem
      type(tikho_options), intent(in) :: options
      type(c_ptr), intent(out) :: solver
    end function

    integer(c_int) function tikho_update(solver, A, B) bind(c)
      import
      type(c_ptr), value :: solver, A, B
    end function

    integer(c_int) function tikho_solutions(solver, count, targets, points, x) bind(c)
      import
      type(c_ptr), value :: solver
      integer(c_int64_t), value :: count
      integer(c_int64_t), intent(in) :: targets(*)
      type(tikho_point), intent(in) :: points(*)
      type(tikho_array), intent(out) :: x
    end function

    integer(c_int) function tikho_svd(solver, U, sigma, V) bind(c)
      import
      type(c_ptr), value :: solver
      type(tikho_array), intent(out) :: U, sigma, V
    end function

    integer(c_int) function tikho_destroy(solver) bind(c)
      import
      type(c_ptr), intent(inout) :: solver
    end function
  end interface

  ! (comm, values, matrix): this process's rows of a vector or a matrix, which may be a section of a larger array.
  ! They are borrowed, so they must have the TARGET attribute and outlive the matrix.
  interface tikho_matrix_from_dense
    module procedure from_vector64, from_vector32, from_array64, from_array32
  end interface

  ! (comm, columns, offsets, indices, values, matrix): a copy of this process's compressed rows, counted from 1.
  interface tikho_matrix_from_csr
    module procedure from_csr32, from_csr64
  end interface

  ! (comm, array, first, values): as many rows of a result as `values` has, from row `first`, counted from 1. A vector
  ! takes the first target, and a matrix as many targets as it has columns.
  interface tikho_array_fetch
    module procedure fetch_vector, fetch_array
  end interface

  type :: kept_string
    character(:, kind=c_char), allocatable :: text
    type(kept_string), pointer :: next
  end type
  type(kept_string), pointer :: kept_strings => null()

contains

  ! A C string that lasts as long as the program, for a name or a path in the options. Trailing blanks are dropped.
  type(c_ptr) function tikho_string(text)
    character(*), intent(in) :: text
    type(kept_string), pointer :: kept
    kept => kept_strings
    do while (associated(kept))
      if (kept%text == trim(text)//c_null_char) exit
      kept => kept%next
    end do
    if (.not. associated(kept)) then
      allocate (kept)
      kept%text = trim(text)//c_null_char
      kept%next => kept_strings
      kept_strings => kept
    end if
    tikho_string = c_loc(kept%text)
  end function

  ! The text of a C string, which is empty for a null pointer.
  function tikho_text(string) result(text)
    type(c_ptr), intent(in) :: string
    character(:), allocatable :: text
    character(kind=c_char), pointer :: characters(:)
    interface
      pure integer(c_size_t) function c_strlen(string) bind(c, name='strlen')
        import
        type(c_ptr), value :: string
      end function
    end interface
    text = ''
    if (.not. c_associated(string)) return
    call c_f_pointer(string, characters, [c_strlen(string)])
    text = transfer(characters, repeat(' ', size(characters)))
  end function

  ! The cause of the last TIKHO_ERR_INPUT.
  function tikho_message() result(text)
    character(:), allocatable :: text
    interface
      type(c_ptr) function c_message() bind(c, name='tikho_message')
        import
      end function
    end interface
    text = tikho_text(c_message())
  end function

  ! An axis of the grid. The values must have the TARGET attribute, and last until the sweep.
  type(tikho_axis) function tikho_values(values)
    real(c_double), pointer, contiguous, intent(in) :: values(:)
    tikho_values = tikho_axis(size(values), c_loc(values))
  end function

  ! Without a grid, alpha is automatic. The result belongs to the solver, until its next sweep.
  integer(c_int) function tikho_sweep(solver, result, grid) result(status)
    type(c_ptr), intent(in) :: solver
    type(tikho_result), pointer, intent(out) :: result
    type(tikho_grid), intent(in), optional :: grid
    type(tikho_grid) :: wanted
    type(c_ptr) :: address
    interface
      integer(c_int) function c_sweep(solver, grid, result) bind(c, name='tikho_sweep')
        import
        type(c_ptr), value :: solver
        type(tikho_grid), intent(in) :: grid
        type(c_ptr), intent(out) :: result
      end function
    end interface
    if (present(grid)) wanted = grid
    status = c_sweep(solver, wanted, address)
    result => null()
    if (status == 0) call c_f_pointer(address, result)
  end function

  ! A choice for each target. The pointer is null when the rule "none" has met several points.
  function tikho_choices(result) result(choices)
    type(tikho_result), intent(in) :: result
    type(tikho_choice), pointer :: choices(:)
    choices => null()
    if (c_associated(result%choices)) call c_f_pointer(result%choices, choices, [result%targets])
  end function

  ! Each process has so many of the rows and of the unknowns. With TIKHO_UNSET for the latter, `multiply` gets all of x,
  ! and tikho sums what `multiply_transposed` gives.
  integer(c_int) function tikho_matrix_from_products(comm, local_rows, columns, local_columns, multiply, &
                                                     multiply_transposed, context, matrix) result(status)
    integer, intent(in) :: comm
    integer(c_int64_t), intent(in) :: local_rows, columns, local_columns
    procedure(tikho_product) :: multiply, multiply_transposed
    type(c_ptr), intent(in) :: context
    type(c_ptr), intent(out) :: matrix
    interface
      integer(c_int) function c_from_products(comm, rows, columns, local_columns, multiply, transposed, context, matrix) &
        bind(c, name='tikho_matrix_from_products')
        import
        integer(c_int), value :: comm
        integer(c_int64_t), value :: rows, columns, local_columns
        type(c_funptr), value :: multiply, transposed
        type(c_ptr), value :: context
        type(c_ptr), intent(out) :: matrix
      end function
    end interface
    status = c_from_products(comm, local_rows, columns, local_columns, c_funloc(multiply), &
                             c_funloc(multiply_transposed), context, matrix)
  end function

  ! `corners` are the addresses of the first entry, and of its neighbours down the column and along the row.
  integer(c_int) function from_corners(comm, sizes, type, bytes, corners, matrix) result(status)
    integer, intent(in) :: comm, bytes
    integer(c_int64_t), intent(in) :: sizes(2)
    integer(c_int), intent(in) :: type
    type(c_ptr), intent(in) :: corners(3)
    type(c_ptr), intent(out) :: matrix
    integer(c_intptr_t) :: at(3)
    interface
      integer(c_int) function c_from_dense(comm, rows, columns, type, values, row_stride, column_stride, matrix) &
        bind(c, name='tikho_matrix_from_dense')
        import
        integer(c_int), value :: comm, type
        integer(c_int64_t), value :: rows, columns, row_stride, column_stride
        type(c_ptr), value :: values
        type(c_ptr), intent(out) :: matrix
      end function
    end interface
    at = transfer(corners, at)
    status = c_from_dense(comm, sizes(1), sizes(2), type, corners(1), (at(2) - at(1))/bytes, (at(3) - at(1))/bytes, matrix)
  end function

  integer(c_int) function from_array64(comm, values, matrix) result(status)
    integer, intent(in) :: comm
    real(c_double), pointer, intent(in) :: values(:, :)
    type(c_ptr), intent(out) :: matrix
    type(c_ptr) :: corners(3)
    integer(c_int64_t) :: low(2), next(2)
    low = lbound(values, kind=c_int64_t)
    next = min(low + 1, ubound(values, kind=c_int64_t))
    corners = c_null_ptr
    if (all(shape(values) > 0)) &
      corners = [c_loc(values(low(1), low(2))), c_loc(values(next(1), low(2))), c_loc(values(low(1), next(2)))]
    status = from_corners(comm, shape(values, c_int64_t), TIKHO_FLOAT64, 8, corners, matrix)
  end function

  integer(c_int) function from_array32(comm, values, matrix) result(status)
    integer, intent(in) :: comm
    real(c_float), pointer, intent(in) :: values(:, :)
    type(c_ptr), intent(out) :: matrix
    type(c_ptr) :: corners(3)
    integer(c_int64_t) :: low(2), next(2)
    low = lbound(values, kind=c_int64_t)
    next = min(low + 1, ubound(values, kind=c_int64_t))
    corners = c_null_ptr
    if (all(shape(values) > 0)) &
      corners = [c_loc(values(low(1), low(2))), c_loc(values(next(1), low(2))), c_loc(values(low(1), next(2)))]
    status = from_corners(comm, shape(values, c_int64_t), TIKHO_FLOAT32, 4, corners, matrix)
  end function

  integer(c_int) function from_vector64(comm, values, matrix) result(status)
    integer, intent(in) :: comm
    real(c_double), pointer, intent(in) :: values(:)
    type(c_ptr), intent(out) :: matrix
    real(c_double), pointer :: column(:, :)
    column(1:size(values, kind=c_int64_t), 1:1) => values
    status = from_array64(comm, column, matrix)
  end function

  integer(c_int) function from_vector32(comm, values, matrix) result(status)
    integer, intent(in) :: comm
    real(c_float), pointer, intent(in) :: values(:)
    type(c_ptr), intent(out) :: matrix
    real(c_float), pointer :: column(:, :)
    column(1:size(values, kind=c_int64_t), 1:1) => values
    status = from_array32(comm, column, matrix)
  end function

  integer(c_int) function from_compressed(comm, rows, columns, csr, matrix) result(status)
    integer, intent(in) :: comm
    integer(c_int64_t), intent(in) :: rows, columns
    type(tikho_csr), intent(in) :: csr
    type(c_ptr), intent(out) :: matrix
    interface
      integer(c_int) function c_from_csr(comm, rows, columns, csr, matrix) bind(c, name='tikho_matrix_from_csr')
        import
        integer(c_int), value :: comm
        integer(c_int64_t), value :: rows, columns
        type(tikho_csr), intent(in) :: csr
        type(c_ptr), intent(out) :: matrix
      end function
    end interface
    status = c_from_csr(comm, rows, columns, csr, matrix)
  end function

  integer(c_int) function from_csr32(comm, columns, offsets, indices, values, matrix) result(status)
    integer, intent(in) :: comm
    integer(c_int32_t), intent(in) :: columns
    integer(c_int32_t), intent(in), target, contiguous :: offsets(:), indices(:)
    real(c_double), intent(in), target, contiguous :: values(:)
    type(c_ptr), intent(out) :: matrix
    status = from_compressed(comm, size(offsets, kind=c_int64_t) - 1, int(columns, c_int64_t), &
                             tikho_csr(TIKHO_INT32, TIKHO_FLOAT64, 1, c_loc(offsets), c_loc(indices), c_loc(values)), matrix)
  end function

  integer(c_int) function from_csr64(comm, columns, offsets, indices, values, matrix) result(status)
    integer, intent(in) :: comm
    integer(c_int64_t), intent(in) :: columns
    integer(c_int64_t), intent(in), target, contiguous :: offsets(:), indices(:)
    real(c_double), intent(in), target, contiguous :: values(:)
    type(c_ptr), intent(out) :: matrix
    status = from_compressed(comm, size(offsets, kind=c_int64_t) - 1, columns, &
                             tikho_csr(TIKHO_INT64, TIKHO_FLOAT64, 1, c_loc(offsets), c_loc(indices), c_loc(values)), matrix)
  end function

  integer(c_int) function fetch_array(comm, array, first, values) result(status)
    integer, intent(in) :: comm
    type(tikho_array), intent(in) :: array
    integer(c_int64_t), intent(in) :: first
    real(c_double), intent(inout) :: values(:, :)
    real(c_double), allocatable :: rows(:, :)
    integer(c_int64_t) :: width
    interface
      integer(c_int) function c_fetch(comm, array, first, count, values) bind(c, name='tikho_array_fetch')
        import
        integer(c_int), value :: comm
        type(tikho_array), intent(in) :: array
        integer(c_int64_t), value :: first, count
        real(c_double), intent(out) :: values(*)
      end function
    end interface
    allocate (rows(array%columns, size(values, 1, c_int64_t)))
    status = c_fetch(comm, array, first - 1, size(values, 1, c_int64_t), rows)
    width = min(array%columns, size(values, 2, c_int64_t))
    if (status == 0) values(:, :width) = transpose(rows(:width, :))
  end function

  integer(c_int) function fetch_vector(comm, array, first, values) result(status)
    integer, intent(in) :: comm
    type(tikho_array), intent(in) :: array
    integer(c_int64_t), intent(in) :: first
    real(c_double), intent(inout), target :: values(:)
    real(c_double), pointer :: column(:, :)
    column(1:size(values, kind=c_int64_t), 1:1) => values
    status = fetch_array(comm, array, first, column)
  end function

end module
