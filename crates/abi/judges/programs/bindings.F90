! Messages, collectives, callbacks, attributes, a window and a file, through one of Fortran's three
! bindings: -DF08 for `use mpi_f08`, -DF90 for `use mpi`, and neither for mpif.h.
#ifdef F08
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status) :: name
#define FIELD(status, field) status%field
#else
#define HANDLE(kind) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define FIELD(status, field) status(field)
#endif

module checks
    use iso_c_binding, only: c_ptr, c_f_pointer
#if defined(F08)
    use mpi_f08
#elif defined(F90)
    use mpi
#endif
    implicit none
#if !defined(F08) && !defined(F90)
    include 'mpif.h'
#endif
    integer, parameter :: address = MPI_ADDRESS_KIND
    integer :: rank, ranks, next, previous, ierror
    integer :: handled = 0
    integer(address) :: deleted = 0, freed = 0
contains
    subroutine check(holds, what)
        logical :: holds
        character(*) :: what
        if (holds) return
        print *, 'rank', rank, 'is wrong in ', what
        call MPI_Abort(MPI_COMM_WORLD, 99, ierror)
    end subroutine

    subroutine messages()
        integer :: grid(4, 3), count, i
        integer, volatile :: row(3)
        HANDLE(MPI_Datatype) :: strided
        HANDLE(MPI_Request) :: requests(2)
        STATUS(status)
        grid = reshape([(100 * rank + i, i = 1, 12)], [4, 3])
        call MPI_Type_vector(3, 1, 4, MPI_INTEGER, strided, ierror)
        call MPI_Type_commit(strided, ierror)
        call MPI_Sendrecv(grid, 1, strided, next, 7, row, 3, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, &
                          MPI_COMM_WORLD, status, ierror)
        call MPI_Get_count(status, MPI_INTEGER, count, ierror)
        call check(all(row == 100 * previous + [1, 5, 9]) .and. count == 3, 'a strided message')
        call check(FIELD(status, MPI_SOURCE) == previous .and. FIELD(status, MPI_TAG) == 7, 'a status')
        call MPI_Barrier(MPI_COMM_WORLD, ierror)
        call MPI_Irecv(row, 3, MPI_INTEGER, next, 8, MPI_COMM_WORLD, requests(1), ierror)
        call MPI_Isend(grid, 3, MPI_INTEGER, previous, 8, MPI_COMM_WORLD, requests(2), ierror)
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
        call check(all(row == 100 * next + [1, 2, 3]) .and. requests(1) == MPI_REQUEST_NULL, 'requests')
        call MPI_Type_free(strided, ierror)
    end subroutine

    subroutine keep_larger(left_place, right_place, length, datatype)
        integer :: length
        HANDLE(MPI_Datatype) :: datatype
#ifdef F08
        type(c_ptr), value :: left_place, right_place
        integer, pointer :: left(:), right(:)
        call c_f_pointer(left_place, left, [length])
        call c_f_pointer(right_place, right, [length])
        right = max(left, right)
#else
        integer :: left_place(length), right_place(length)
        right_place = max(left_place, right_place)
#endif
        call check(datatype == MPI_INTEGER, 'the datatype of an operator')
    end subroutine

    subroutine collectives()
        double precision :: total(1)
        logical :: flags(2)
        integer :: pair(2)
        HANDLE(MPI_Op) :: op
        total = rank + 1
        call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, ierror)
        call check(nint(total(1)) == ranks * (ranks + 1) / 2, 'a sum in place')
        call MPI_Allreduce([.true., rank == 0], flags, 2, MPI_LOGICAL, MPI_LAND, MPI_COMM_WORLD, ierror)
        call check(flags(1) .and. (flags(2) .eqv. ranks == 1), 'logicals')
        call MPI_Op_create(keep_larger, .true., op, ierror)
        call MPI_Allreduce([rank, -rank], pair, 2, MPI_INTEGER, op, MPI_COMM_WORLD, ierror)
        call check(all(pair == [ranks - 1, 0]), 'an operator')
        call MPI_Op_free(op, ierror)
    end subroutine

    subroutine add_state(comm, key, state, old, new, keep, code)
        HANDLE(MPI_Comm) :: comm
        integer :: key, code
        integer(address) :: state, old, new
        logical :: keep
        new = old + state
        keep = comm == MPI_COMM_WORLD
        code = MPI_SUCCESS
    end subroutine

    subroutine note_deletion(comm, key, value, state, code)
        HANDLE(MPI_Comm) :: comm
        integer :: key, code
        integer(address) :: value, state
        deleted = value
        code = MPI_SUCCESS
    end subroutine

    subroutine note_error(comm, code)
        HANDLE(MPI_Comm) :: comm
        integer :: code, ignored
        call MPI_Error_class(code, handled, ignored)
    end subroutine

    subroutine communicators()
        integer(address), save :: state = 5
        integer(address) :: value
        integer :: key, length, sources, destinations
        logical :: found
        character(MPI_MAX_OBJECT_NAME) :: name
        HANDLE(MPI_Comm) :: copy, ring
        HANDLE(MPI_Errhandler) :: handler
        call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierror)
        call check(found .and. value >= 32767 .and. value <= huge(0), 'MPI_TAG_UB')
        call MPI_Comm_create_keyval(add_state, note_deletion, key, state, ierror)
        call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 2_address**40, ierror)
        call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierror)
        call MPI_Comm_get_attr(copy, key, value, found, ierror)
        call check(found .and. value == 2_address**40 + 5, 'a copied attribute')
        call MPI_Comm_delete_attr(MPI_COMM_WORLD, key, ierror)
        call MPI_Comm_set_name(copy, 'the copy', ierror)
        call MPI_Comm_get_name(copy, name, length, ierror)
        call check(name == 'the copy' .and. length == 8, 'a name')
        call MPI_Comm_create_errhandler(note_error, handler, ierror)
        call MPI_Comm_set_errhandler(copy, handler, ierror)
        call MPI_Send([rank], 1, MPI_INTEGER, ranks, 0, copy, ierror)
        call check(ierror /= MPI_SUCCESS .and. handled == MPI_ERR_RANK, 'an error handler')
        call MPI_Errhandler_free(handler, ierror)
        call MPI_Comm_free(copy, ierror)
        call check(deleted == value, 'a deleted attribute')
        call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [previous], MPI_UNWEIGHTED, 1, [next], &
                                            MPI_UNWEIGHTED, MPI_INFO_NULL, .false., ring, ierror)
        call MPI_Dist_graph_neighbors_count(ring, sources, destinations, found, ierror)
        call check(sources == 1 .and. .not. found, 'a graph without weights')
        call MPI_Comm_free(ring, ierror)
    end subroutine

    subroutine query(state, status, code)
        integer(address) :: state
        STATUS(status)
        integer :: code
        call MPI_Status_set_cancelled(status, .false., code)
        call MPI_Status_set_elements(status, MPI_INTEGER, int(state), code)
    end subroutine

    subroutine note_freeing(state, code)
        integer(address) :: state
        integer :: code
        freed = state
        code = MPI_SUCCESS
    end subroutine

    subroutine cancel(state, is_complete, code)
        integer(address) :: state
        logical :: is_complete
        integer :: code
        if (.not. is_complete) state = state + 1
        code = MPI_SUCCESS
    end subroutine

    subroutine generalised_request()
        integer(address), save, volatile :: state = 3
        integer :: count
        HANDLE(MPI_Request) :: request
        STATUS(status)
        call MPI_Grequest_start(query, note_freeing, cancel, state, request, ierror)
        call MPI_Cancel(request, ierror)
        call MPI_Grequest_complete(request, ierror)
        call MPI_Wait(request, status, ierror)
        call MPI_Get_count(status, MPI_INTEGER, count, ierror)
        call check(count == 4 .and. freed == 4, 'a generalised request')
    end subroutine

    subroutine window_and_file(path)
        character(*) :: path
        integer, volatile :: cells(2)
        integer :: own(1), everyones(ranks), i
        integer(address) :: bytes
        logical :: found
        HANDLE(MPI_Win) :: window
        HANDLE(MPI_File) :: file
        own = rank
        call MPI_Win_create(cells, 8_address, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, ierror)
        call MPI_Win_get_attr(window, MPI_WIN_SIZE, bytes, found, ierror)
        call MPI_Win_fence(0, window, ierror)
        call MPI_Put(own, 1, MPI_INTEGER, next, 1_address, 1, MPI_INTEGER, window, ierror)
        call MPI_Win_fence(0, window, ierror)
        call check(found .and. bytes == 8 .and. cells(2) == previous, 'a window')
        call MPI_Win_free(window, ierror)
        call MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                           MPI_INFO_NULL, file, ierror)
        call MPI_File_write_at_all(file, 4_MPI_OFFSET_KIND * rank, own, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
        call MPI_File_sync(file, ierror)
        call MPI_Barrier(MPI_COMM_WORLD, ierror)
        call MPI_File_read_at_all(file, 0_MPI_OFFSET_KIND, everyones, ranks, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
        call MPI_File_close(file, ierror)
        call check(all(everyones == [(i, i = 0, ranks - 1)]) .and. file == MPI_FILE_NULL, 'a file')
    end subroutine
end module

program bindings
    use checks
    implicit none
    character(MPI_MAX_LIBRARY_VERSION_STRING) :: library
    integer :: length
    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
    next = modulo(rank + 1, ranks)
    previous = modulo(rank - 1, ranks)
    call messages()
    call collectives()
    call communicators()
    call generalised_request()
    call window_and_file('bindings.data')
    call MPI_Get_library_version(library, length, ierror)
    if (rank == 0) print '(a, i0, 2a)', 'ok on ', ranks, ' ranks of ', library(1:4)
    call MPI_Finalize(ierror)
end program
