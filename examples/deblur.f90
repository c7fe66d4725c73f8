! Deblurs a signal without forming the matrix. Each process holds a run of the samples, and a product exchanges the
! ends of those runs with the neighbouring processes.
module blur
  use, intrinsic :: iso_c_binding
  use mpi
  implicit none

  integer, parameter :: reach = 12  ! of the kernel, in samples
  real(c_double) :: kernel(-reach:reach)
  integer :: own, left, right  ! this process's samples, and its neighbours

contains

  ! The kernel is symmetric, so this is the transposed product too.
  integer(c_int) function convolve(context, x, y) result(status) bind(c)
    type(c_ptr), value :: context
    real(c_double), intent(in) :: x(*)
    real(c_double), intent(out) :: y(*)
    real(c_double), allocatable :: padded(:)
    integer :: i
    if (c_associated(context)) continue  ! a program without module variables would keep its data there
    allocate (padded(1 - reach:own + reach), source=0d0)
    padded(1:own) = x(1:own)
    call MPI_Sendrecv(x(1:reach), reach, MPI_DOUBLE_PRECISION, left, 0, padded(own + 1:), reach, &
                      MPI_DOUBLE_PRECISION, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, status)
    call MPI_Sendrecv(x(own - reach + 1:own), reach, MPI_DOUBLE_PRECISION, right, 0, padded(:0), reach, &
                      MPI_DOUBLE_PRECISION, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, status)
    do i = 1, own
      y(i) = sum(kernel*padded(i - reach:i + reach))
    end do
  end function

end module

program deblur
  use blur
  use tikho
  implicit none

  integer(c_int64_t), parameter :: n = 20000
  real(c_double), allocatable, target :: truth(:), data(:), noise(:), x(:)
  real(c_double) :: squares(2)
  integer(c_int64_t) :: first
  integer :: process, processes, i, error
  type(c_ptr) :: A, b, solver
  type(tikho_result), pointer :: result
  type(tikho_choice), pointer :: choices(:)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, process, error)
  call MPI_Comm_size(MPI_COMM_WORLD, processes, error)
  first = 1 + n*process/processes
  own = int(1 + n*(process + 1)/processes - first)
  left = merge(process - 1, MPI_PROC_NULL, process > 0)
  right = merge(process + 1, MPI_PROC_NULL, process < processes - 1)
  kernel = [(exp(-(i/4d0)**2/2), i=-reach, reach)]

  ! A made-up measurement: a blurred chirp, with uniform noise.
  truth = [(sin(1500*(real(first + i, c_double)/n)**2), i=0, own - 1)]
  allocate (data(own), noise(own), x(own))
  call check(convolve(c_null_ptr, truth, data))
  call random_init(repeatable=.true., image_distinct=.false.)
  call random_number(noise)
  data = data + 0.1d0*(noise - 0.5d0)

  call check(tikho_matrix_from_products(MPI_COMM_WORLD, int(own, c_int64_t), n, int(own, c_int64_t), &
                                        convolve, convolve, c_null_ptr, A))
  call check(tikho_matrix_from_dense(MPI_COMM_WORLD, data, b))
  call check(tikho_create(tikho_problem(A=A, B=b), tikho_options(method=tikho_string('lsqr')), solver))
  call check(tikho_sweep(solver, result))
  call check(tikho_array_fetch(MPI_COMM_WORLD, result%x, first, x))
  choices => tikho_choices(result)

  squares = [sum((x - truth)**2), sum(truth**2)]
  call MPI_Allreduce(MPI_IN_PLACE, squares, 2, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  if (process == 0) print '(a, es9.2, 3a, f6.4)', 'alpha', choices(1)%point%alpha, ' by the rule ', &
    tikho_text(result%plan%rule), ', relative error ', sqrt(squares(1)/squares(2))

  call check(tikho_destroy(solver))
  call check(tikho_matrix_destroy(b))
  call check(tikho_matrix_destroy(A))
  call MPI_Finalize(error)

contains

  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (status == 0) return
    if (status == TIKHO_ERR_INPUT) print '(a)', tikho_message()
    call MPI_Abort(MPI_COMM_WORLD, 1, error)
  end subroutine

end program
