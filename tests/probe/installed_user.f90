! A user of the Fortran module. It counts page faults, which needs no PMU, and prints a line for
! each step: its name, then a count and a coverage, or a code, a cause and a remedy.
! The last step fails without `error`. It exits with 77 where it may not count.
program installed_user
    use, intrinsic :: iso_c_binding, only: c_int, c_int8_t
    use pmuprobe
    implicit none

    interface
        integer(c_int) function getpagesize() bind(c)
            import
        end function
    end interface

    character(len=32), parameter :: names(3) = &
        [character(len=32) :: 'memory_bytes.read', 'page_faults.minor', 'task-clock']
    type(pmuprobe_region) :: region
    type(pmuprobe_error) :: error

    call pmuprobe_region_start(region, error)
    call show_error('start_unopened')
    call pmuprobe_region_open(['PAPI_L1_TCM'], region, error)
    call show_error('bad_name')
    call pmuprobe_region_open(names(1:0), region, error)
    call show_error('no_names')

    call pmuprobe_region_open(names, region, error)
    if (error%code == PMUPROBE_PERMISSION) stop 77
    call show_error('open')
    call pmuprobe_region_open(names, region, error)
    call show_error('open_twice')
    call show_value('before_start', 2)

    call count_faults(100)
    call show_value('first', 2)
    call fault(100)
    call count_faults(50)
    call show_value('added_up', 2)
    call pmuprobe_region_reset(region)
    call count_faults(20)
    call show_value('after_reset', 2)
    call show_value('uncounted', 1)
    call show_value('index_0', 0)
    call show_value('index_4', 4)

    call pmuprobe_region_close(region)
    call pmuprobe_region_close(region)
    call show_value('closed', 2)
    call pmuprobe_region_open(['cache_mises.l1d'], region)
    print '(a)', 'not_stopped'

contains

    ! The memory is never freed, so each page is new.
    subroutine fault(pages)
        integer, intent(in) :: pages
        integer(c_int8_t), pointer, volatile :: memory(:, :)

        allocate (memory(getpagesize(), pages + 64))
        memory(1, 2:pages + 1) = 1
    end subroutine

    subroutine count_faults(pages)
        integer, intent(in) :: pages

        call pmuprobe_region_start(region)
        call fault(pages)
        call pmuprobe_region_stop(region)
    end subroutine

    subroutine show_error(step)
        character(len=*), intent(in) :: step

        print '(a, 1x, i0, 1x, 3a)', step, error%code, trim(error%cause), '; ', trim(error%remedy)
    end subroutine

    subroutine show_value(step, index)
        character(len=*), intent(in) :: step
        integer, intent(in) :: index
        type(pmuprobe_value) :: value

        call pmuprobe_region_read(region, index, value, error)
        if (error%code < 0) then
            call show_error(step)
        else
            print '(a, 1x, i0, 1x, f4.2)', step, value%count, value%coverage
        end if
    end subroutine

end program
