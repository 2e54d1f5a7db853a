! usage: matrix_add [SIZE]
! Adds two matrices by rows and by columns, and prints what the L1 cache and the TLB made of it.
! Fortran keeps a column's elements together, so here it is the sum by columns that should do well.
program matrix_add
    use, intrinsic :: iso_fortran_env, only: error_unit
    use pmuprobe
    implicit none

    integer, parameter :: default_size = 5000, largest_size = 50000
    integer, parameter :: l1_hits = 1, l1_misses = 2, tlb_misses = 3
    character(len=*), parameter :: names(3) = ['PAPI_L1_DCH', 'PAPI_L1_DCM', 'PAPI_TLB_DM']

    ! volatile, or the compiler might swap the loops or drop the unused sum.
    real, allocatable, volatile :: a(:, :), b(:, :), total(:, :)
    type(pmuprobe_region) :: region
    integer :: n, row, column, status

    n = size_argument()
    call pmuprobe_region_open(names, region)
    allocate (a(n, n), b(n, n), total(n, n), stat=status)
    if (status /= 0) then
        write (error_unit, '(a)') 'matrix_add: out of memory; give a smaller size'
        stop 1
    end if
    ! The page faults come now, not while counting.
    a = 1
    b = 2
    total = 3
    print '(a, i0, a, i0, a)', 'Adding two ', n, ' x ', n, ' matrices'

    call pmuprobe_region_start(region)
    do row = 1, n
        do column = 1, n
            total(row, column) = a(row, column) + b(row, column)
        end do
    end do
    call pmuprobe_region_stop(region)
    call report('rows')

    call pmuprobe_region_reset(region)
    call pmuprobe_region_start(region)
    do column = 1, n
        do row = 1, n
            total(row, column) = a(row, column) + b(row, column)
        end do
    end do
    call pmuprobe_region_stop(region)
    call report('columns')

    call pmuprobe_region_close(region)

contains

    subroutine report(order)
        character(len=*), intent(in) :: order
        character(len=*), parameter :: line = '(a, i14, "  (coverage ", f4.2, ")")'
        type(pmuprobe_value) :: hits, misses, tlb
        type(pmuprobe_error) :: error

        call pmuprobe_region_read(region, l1_hits, hits)
        call pmuprobe_region_read(region, l1_misses, misses)
        print '(3a)', 'By ', order, ':'
        print line, '  L1 hits     ', hits%count, hits%coverage
        print line, '  L1 misses   ', misses%count, misses%coverage
        if (hits%count + misses%count > 0) print '(a, f13.2, "%")', '  L1 hit rate ', &
            100 * dble(hits%count) / dble(hits%count + misses%count)

        ! With `error`, a CPU that can't count this doesn't stop the program.
        call pmuprobe_region_read(region, tlb_misses, tlb, error)
        if (error%code == 0) then
            print line, '  TLB misses  ', tlb%count, tlb%coverage
        else
            print '(2a)', '  TLB misses  unknown: ', trim(error%cause)
        end if
    end subroutine

    integer function size_argument() result(number)
        character(len=8) :: text
        integer :: failure

        number = default_size
        if (command_argument_count() == 0) return
        call get_command_argument(1, text, status=failure)
        if (failure == 0) read (text, '(i8)', iostat=failure) number
        if (failure /= 0 .or. command_argument_count() > 1 .or. number < 1 .or. &
            number > largest_size) then
            write (error_unit, '(a, i0)') 'usage: matrix_add [SIZE], from 1 to ', largest_size
            flush (error_unit)
            stop 2
        end if
    end function

end program
