! The Fortran module, in a program that never calls MPI itself. The answers come from the normal equations.
module callbacks
  use tikho
  implicit none
  integer, parameter :: m = 23, n = 4
  real(c_double), target :: A(m, n)
  integer :: phases_seen = 0

contains

  integer(c_int) function multiply(context, x, y) bind(c)
    type(c_ptr), value :: context
    real(c_double), intent(in) :: x(*)
    real(c_double), intent(out) :: y(*)
    y(:m) = matmul(A, x(:n))
    multiply = merge(7, 0, c_associated(context))
  end function

  integer(c_int) function multiply_transposed(context, y, x) bind(c)
    type(c_ptr), value :: context
    real(c_double), intent(in) :: y(*)
    real(c_double), intent(out) :: x(*)
    x(:n) = matmul(y(:m), A)
    multiply_transposed = merge(7, 0, c_associated(context))
  end function

  integer(c_int) function stop_at_expand(progress, context) bind(c)
    type(tikho_progress), intent(in) :: progress
    type(c_ptr), value :: context
    phases_seen = phases_seen + 1
    stop_at_expand = merge(TIKHO_STOP, TIKHO_CONTINUE, tikho_text(progress%phase) == tikho_text(context))
  end function

end module

program test_module
  use callbacks
  implicit none
  interface
    subroutine c_layouts(out) bind(c)
      import
      integer(c_size_t), intent(out) :: out(*)
    end subroutine
  end interface

  real(c_double), target :: B(m, 2), alpha(1) = 0.3d0
  real(c_double) :: expected(n, 2)
  type(c_ptr) :: targets
  integer :: comm, i, j

  A = reshape([((real(mod(i*i*j + 3*j, 17) - 8, c_double)/4, i=1, m), j=1, n)], [m, n])
  B = reshape([(cos(real(i*i, c_double)), i=1, 2*m)], [m, 2])
  expected = ridge()
  comm = tikho_comm_self()
  call must(tikho_matrix_from_dense(comm, B, targets))

  call types_are_laid_out_as_in_c()
  call each_kind_of_matrix_gives_the_ridge_solution()
  call options_and_warnings_cross_over()
  call refusals_come_with_their_message()
  call must(tikho_matrix_destroy(targets))

contains

  subroutine check(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (.not. condition) error stop what
  end subroutine

  subroutine must(status)
    integer(c_int), intent(in) :: status
    call check(status == 0, tikho_message())
  end subroutine

  ! By Gauss-Jordan elimination.
  function ridge() result(x)
    real(c_double) :: x(n, 2), K(n, n + 2)
    integer :: row, pivot
    K = reshape([matmul(transpose(A), A), matmul(transpose(A), B)], shape(K))
    do row = 1, n
      K(row, row) = K(row, row) + alpha(1)
    end do
    do pivot = 1, n
      K(pivot, :) = K(pivot, :)/K(pivot, pivot)
      do row = 1, n
        if (row /= pivot) K(row, :) = K(row, :) - K(row, pivot)*K(pivot, :)
      end do
    end do
    x = K(:, n + 1:)
  end function

  function layout(bytes, start, member)
    integer(c_size_t), intent(in) :: bytes
    type(c_ptr), intent(in) :: start, member
    integer(c_size_t) :: layout(2)
    layout = [bytes, transfer(member, bytes) - transfer(start, bytes)]
  end function

  subroutine types_are_laid_out_as_in_c()
    type(tikho_csr), target :: csr
    type(tikho_array), target :: array
    type(tikho_penalty), target :: penalty
    type(tikho_problem), target :: problem
    type(tikho_point), target :: point
    type(tikho_grid), target :: grid
    type(tikho_progress), target :: progress
    type(tikho_options), target :: options
    type(tikho_plan), target :: plan
    type(tikho_pick), target :: pick
    type(tikho_choice), target :: choice
    type(tikho_column), target :: column
    type(tikho_warning), target :: warning
    type(tikho_group), target :: group
    type(tikho_result), target :: result
    integer(c_size_t) :: in_c(40)
    call c_layouts(in_c)
    call check(all(in_c == [layout(c_sizeof(csr), c_loc(csr), c_loc(csr%values)), &
                            layout(c_sizeof(array), c_loc(array), c_loc(array%values)), &
                            layout(c_sizeof(penalty), c_loc(penalty), c_loc(penalty%weight)), &
                            layout(c_sizeof(problem), c_loc(problem), c_loc(problem%unpenalized)), &
                            layout(c_sizeof(point), c_loc(point), c_loc(point%steps)), &
                            layout(c_sizeof(grid), c_loc(grid), c_loc(grid%steps%automatic)), &
                            layout(c_sizeof(progress), c_loc(progress), c_loc(progress%fraction)), &
                            layout(c_sizeof(options), c_loc(options), c_loc(options%keep_svd)), &
                            layout(c_sizeof(options), c_loc(options), c_loc(options%noise_may_rise)), &
                            layout(c_sizeof(options), c_loc(options), c_loc(options%estimate_ar1)), &
                            layout(c_sizeof(plan), c_loc(plan), c_loc(plan%suggested_processes)), &
                            layout(c_sizeof(pick), c_loc(pick), c_loc(pick%point)), &
                            layout(c_sizeof(choice), c_loc(choice), c_loc(choice%noise_correlation)), &
                            layout(c_sizeof(column), c_loc(column), c_loc(column%values)), &
                            layout(c_sizeof(warning), c_loc(warning), c_loc(warning%text)), &
                            layout(c_sizeof(group), c_loc(group), c_loc(group%weight)), &
                            layout(c_sizeof(result), c_loc(result), c_loc(result%covariates)), &
                            layout(c_sizeof(result), c_loc(result), c_loc(result%seconds%expand)), &
                            layout(c_sizeof(result), c_loc(result), c_loc(result%score_map%values)), &
                            layout(c_sizeof(problem), c_loc(problem), c_loc(problem%column_groups))]), &
               'a type differs from its struct')
  end subroutine

  ! Destroys the matrix.
  subroutine check_solution(matrix, what)
    type(c_ptr), intent(inout) :: matrix
    character(*), intent(in) :: what
    type(c_ptr) :: solver
    type(tikho_result), pointer :: result
    real(c_double) :: x(n, 2), tail(2)
    call must(tikho_create(tikho_problem(A=matrix, B=targets), tikho_options(), solver))
    call must(tikho_sweep(solver, result, tikho_grid(alpha=tikho_values(alpha))))
    call must(tikho_array_fetch(comm, result%x, 1_c_int64_t, x))
    call must(tikho_array_fetch(comm, result%x, 3_c_int64_t, tail))
    call check(maxval(abs(x - expected)) < 1d-13 .and. maxval(abs(tail - expected(3:, 1))) < 1d-13, what)
    call must(tikho_destroy(solver))
    call must(tikho_matrix_destroy(matrix))
  end subroutine

  subroutine each_kind_of_matrix_gives_the_ridge_solution()
    real(c_double), target :: larger(-3:2*m, 3*n)
    real(c_float), target :: single(m, n)
    integer :: offsets(m + 1), indices(m*n)
    type(c_ptr) :: matrix
    call must(tikho_matrix_from_dense(comm, A, matrix))
    call check_solution(matrix, 'an array')

    larger = 99
    larger(2*m:1:-2, 2::3) = A
    call must(tikho_matrix_from_dense(comm, larger(2*m:1:-2, 2::3), matrix))
    call check_solution(matrix, 'a section')

    single = real(A, c_float)  ! quarters are exact
    call must(tikho_matrix_from_dense(comm, single, matrix))
    call check_solution(matrix, 'single precision')

    offsets = [(1 + n*i, i=0, m)]
    indices = [((j, j=1, n), i=1, m)]
    call must(tikho_matrix_from_csr(comm, n, offsets, indices, [transpose(A)], matrix))
    call check_solution(matrix, 'compressed rows')
    call must(tikho_matrix_from_csr(comm, int(n, c_int64_t), int(offsets, c_int64_t), int(indices, c_int64_t), &
                                    [transpose(A)], matrix))
    call check_solution(matrix, 'compressed rows with long indices')

    call must(tikho_matrix_from_products(comm, int(m, c_int64_t), int(n, c_int64_t), TIKHO_UNSET, multiply, &
                                         multiply_transposed, c_null_ptr, matrix))
    call check_solution(matrix, 'products')
  end subroutine

  subroutine options_and_warnings_cross_over()
    type(c_ptr) :: matrix, solver
    type(tikho_options) :: options
    type(tikho_result), pointer :: result
    type(tikho_choice), pointer :: choices(:)
    type(tikho_warning), pointer :: warnings(:)
    real(c_double), target :: tiny_alphas(3) = [1d-9, 1d-8, 1d-7]
    call must(tikho_matrix_from_dense(comm, A, matrix))
    options = tikho_options(method=tikho_string('lsqr'), rule=tikho_string('gcv  '))
    call must(tikho_create(tikho_problem(A=matrix, B=targets, intercept=.true.), options, solver))
    call must(tikho_sweep(solver, result, tikho_grid(alpha=tikho_values(tiny_alphas))))
    call check(tikho_text(result%plan%method) == 'lsqr', 'the method')
    call check(tikho_text(result%score) == 'gcv', 'the rule')
    choices => tikho_choices(result)
    call check(size(choices) == 2 .and. all(choices%converged) .and. all(abs(choices%dof - n - 1) < 1d-3), 'the choices')
    call c_f_pointer(result%warnings, warnings, [result%warning_count])
    call check(any([(tikho_text(warnings(i)%code) == 'at_edge', i=1, size(warnings))]), 'the warning')
    call must(tikho_destroy(solver))

    options = tikho_options(monitor=c_funloc(stop_at_expand), monitor_context=tikho_string('expand'))
    call must(tikho_create(tikho_problem(A=matrix, B=targets), options, solver))
    call check(tikho_sweep(solver, result) == TIKHO_STOPPED, 'the stop')
    call check(phases_seen > 1 .and. .not. associated(result), 'the monitor')
    call must(tikho_destroy(solver))
    call must(tikho_matrix_destroy(matrix))
  end subroutine

  subroutine refusals_come_with_their_message()
    type(c_ptr) :: matrix, solver
    call check(tikho_matrix_from_csr(comm, n, [1, 2], [0], [1d0], matrix) == TIKHO_ERR_INPUT, 'an index of 0')
    call check(index(tikho_message(), 'has the index 0') > 0, tikho_message())
    call must(tikho_matrix_from_products(comm, int(m, c_int64_t), int(n, c_int64_t), TIKHO_UNSET, multiply, &
                                         multiply_transposed, c_loc(A), matrix))
    call check(tikho_create(tikho_problem(A=matrix, B=targets), tikho_options(), solver) == TIKHO_ERR_INPUT, 'a failure')
    call check(index(tikho_message(), 'returned 7') > 0, tikho_message())
    call must(tikho_matrix_destroy(matrix))
  end subroutine

end program
