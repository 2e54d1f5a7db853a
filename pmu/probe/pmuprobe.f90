! libpmuprobe's regions for Fortran 2003 and later. Compilers can't read each other's modules, so
! compile this file with your program, and link with -lpmuprobe.
!
! The subroutines are the functions of pmuprobe.h, with these differences:
! - Events are numbered from 1, and trailing blanks in their names are ignored.
! - `error` is optional, like stat= of allocate. With it, error%code is 0 or a negative code below.
!   Without it, a failure prints its cause and remedy, and stops the program.
module pmuprobe
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: error_unit
    implicit none
    private
    public :: pmuprobe_region_open, pmuprobe_region_start, pmuprobe_region_stop
    public :: pmuprobe_region_reset, pmuprobe_region_read, pmuprobe_region_close

    integer, parameter, public :: PMUPROBE_MISUSE = -1
    integer, parameter, public :: PMUPROBE_BAD_NAME = -2
    integer, parameter, public :: PMUPROBE_NO_PMU = -3
    integer, parameter, public :: PMUPROBE_UNSUPPORTED = -4
    integer, parameter, public :: PMUPROBE_PERMISSION = -5
    integer, parameter, public :: PMUPROBE_RESOURCES = -6
    integer, parameter, public :: PMUPROBE_NEVER_RAN = -7
    integer, parameter, public :: PMUPROBE_DISTURBED = -8
    integer, parameter, public :: PMUPROBE_FAILED = -9

    integer, parameter :: cause_length = 512, remedy_length = 384

    ! It belongs to the thread that opened it.
    type, public :: pmuprobe_region
        private
        type(c_ptr) :: handle = c_null_ptr
        integer :: n_events = 0
    end type

    type, public, bind(c) :: pmuprobe_value
        integer(c_int64_t) :: count ! Scaled up to the whole region.
        real(c_double) :: coverage  ! The share of the region that was counted.
    end type

    type, public :: pmuprobe_error
        integer :: code = 0
        character(len=cause_length) :: cause = ''
        character(len=remedy_length) :: remedy = '' ! Blank if none is known.
    end type

    type, bind(c) :: c_error
        integer(c_int) :: code
        character(kind=c_char) :: cause(cause_length), remedy(remedy_length)
    end type

    interface
        integer(c_int) function c_open(names, count, region, error) &
            bind(c, name='pmuprobe_region_open')
            import
            type(c_ptr), intent(in) :: names(*)
            integer(c_size_t), value :: count
            type(c_ptr), intent(inout) :: region
            type(c_error), intent(out) :: error
        end function

        integer(c_int) function c_start(region, error) bind(c, name='pmuprobe_region_start')
            import
            type(c_ptr), value :: region
            type(c_error), intent(out) :: error
        end function

        integer(c_int) function c_stop(region, error) bind(c, name='pmuprobe_region_stop')
            import
            type(c_ptr), value :: region
            type(c_error), intent(out) :: error
        end function

        integer(c_int) function c_reset(region, error) bind(c, name='pmuprobe_region_reset')
            import
            type(c_ptr), value :: region
            type(c_error), intent(out) :: error
        end function

        integer(c_int) function c_read(region, index, reading, error) &
            bind(c, name='pmuprobe_region_read')
            import
            type(c_ptr), value :: region
            integer(c_size_t), value :: index
            type(pmuprobe_value), intent(inout) :: reading
            type(c_error), intent(out) :: error
        end function

        subroutine c_close(region) bind(c, name='pmuprobe_region_close')
            import
            type(c_ptr), value :: region
        end subroutine
    end interface

contains

    subroutine pmuprobe_region_open(names, region, error)
        character(len=*), intent(in) :: names(:)
        type(pmuprobe_region), intent(inout) :: region
        type(pmuprobe_error), intent(out), optional :: error
        character(kind=c_char), target :: texts(len(names) + 1, size(names))
        type(c_ptr) :: pointers(max(size(names), 1))
        type(c_error) :: failure
        integer :: i, letter

        if (c_associated(region%handle)) then
            call fail(PMUPROBE_MISUSE, 'the region is open already', 'close it first', error)
            return
        end if
        texts = c_null_char
        pointers = c_null_ptr
        do i = 1, size(names)
            do letter = 1, len_trim(names(i))
                texts(letter, i) = names(i)(letter:letter)
            end do
            pointers(i) = c_loc(texts(1, i))
        end do
        if (c_open(pointers, int(size(names), c_size_t), region%handle, failure) < 0) then
            call pass_on(failure, error)
        else
            region%n_events = size(names)
        end if
    end subroutine

    subroutine pmuprobe_region_start(region, error)
        type(pmuprobe_region), intent(in) :: region
        type(pmuprobe_error), intent(out), optional :: error
        type(c_error) :: failure

        if (.not. c_associated(region%handle)) then
            call fail_closed(error)
        else if (c_start(region%handle, failure) < 0) then
            call pass_on(failure, error)
        end if
    end subroutine

    subroutine pmuprobe_region_stop(region, error)
        type(pmuprobe_region), intent(in) :: region
        type(pmuprobe_error), intent(out), optional :: error
        type(c_error) :: failure

        if (.not. c_associated(region%handle)) then
            call fail_closed(error)
        else if (c_stop(region%handle, failure) < 0) then
            call pass_on(failure, error)
        end if
    end subroutine

    subroutine pmuprobe_region_reset(region, error)
        type(pmuprobe_region), intent(in) :: region
        type(pmuprobe_error), intent(out), optional :: error
        type(c_error) :: failure

        if (.not. c_associated(region%handle)) then
            call fail_closed(error)
        else if (c_reset(region%handle, failure) < 0) then
            call pass_on(failure, error)
        end if
    end subroutine

    ! The value of names(index) so far. A failure leaves `value` alone.
    subroutine pmuprobe_region_read(region, index, value, error)
        type(pmuprobe_region), intent(in) :: region
        integer, intent(in) :: index
        type(pmuprobe_value), intent(inout) :: value
        type(pmuprobe_error), intent(out), optional :: error
        type(c_error) :: failure
        character(len=80) :: cause

        if (.not. c_associated(region%handle)) then
            call fail_closed(error)
        else if (index < 1 .or. index > region%n_events) then
            write (cause, '(a, i0, a, i0)') 'there is no event ', index, ' in a region of ', &
                region%n_events
            call fail(PMUPROBE_MISUSE, cause, 'events are numbered from 1, as they were named', &
                      error)
        else if (c_read(region%handle, int(index - 1, c_size_t), value, failure) < 0) then
            call pass_on(failure, error)
        end if
    end subroutine

    ! Accepts a region that isn't open. It can then be opened again.
    subroutine pmuprobe_region_close(region)
        type(pmuprobe_region), intent(inout) :: region

        call c_close(region%handle)
        region%handle = c_null_ptr
    end subroutine

    subroutine fail(code, cause, remedy, error)
        integer, intent(in) :: code
        character(len=*), intent(in) :: cause, remedy
        type(pmuprobe_error), intent(out), optional :: error

        if (present(error)) then
            error%code = code
            error%cause = cause
            error%remedy = remedy
            return
        end if
        write (error_unit, '(2a)') 'pmuprobe: ', trim(cause)
        if (remedy /= '') write (error_unit, '(2a)') '  ', trim(remedy)
        flush (error_unit)
        stop 1
    end subroutine

    subroutine fail_closed(error)
        type(pmuprobe_error), intent(out), optional :: error

        call fail(PMUPROBE_MISUSE, 'the region is not open', 'call pmuprobe_region_open first', &
                  error)
    end subroutine

    subroutine pass_on(failure, error)
        type(c_error), intent(in) :: failure
        type(pmuprobe_error), intent(out), optional :: error

        call fail(int(failure%code), from_c(failure%cause), from_c(failure%remedy), error)
    end subroutine

    ! What follows the NUL is undefined.
    pure function from_c(letters) result(text)
        character(kind=c_char), intent(in) :: letters(:)
        character(len=size(letters)) :: text
        integer :: i

        text = ''
        do i = 1, size(letters)
            if (letters(i) == c_null_char) exit
            text(i:i) = letters(i)
        end do
    end function

end module
