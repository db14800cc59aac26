! Collectives and topologies: MPI_IN_PLACE, user operations, logicals, weights, and arrays of types whose lengths
! depend on the communicator.
module composing
  use check
  implicit none
  integer :: pair
contains
  ! Composes the maps x -> a x + b, which does not commute.
  subroutine compose(left, right, count, datatype)
    integer :: count, datatype, left(2, count), right(2, count)
    call expect(datatype == pair, 'the function is passed its datatype')
    right(2, :) = right(1, :)*left(2, :) + right(2, :)
    right(1, :) = right(1, :)*left(1, :)
  end subroutine
end module

program collectives
  use composing
  implicit none
  call begin()
  call reductions()
  call types_for_each_peer()
  call types_for_each_remote_peer()
  call grids()
  call graphs()
  call finish()
contains
  subroutine reductions()
    integer :: sums(2), map(2), op
    logical :: commutes, any_true
    sums = [rank, 1]
    call MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INTEGER, MPI_SUM, world, e)
    call MPI_Allreduce(rank == 1, any_true, 1, MPI_LOGICAL, MPI_LOR, world, e)
    call expect(all(sums == [3, 3]) .and. any_true, 'predefined reductions')
    call MPI_Type_contiguous(2, MPI_INTEGER, pair, e)
    call MPI_Type_commit(pair, e)
    call MPI_Op_create(compose, .false., op, e)
    call MPI_Op_commutative(op, commutes, e)
    call MPI_Allreduce([rank + 2, 1], map, 1, pair, op, world, e)
    call expect(all(map == [24, 17]) .and. .not. commutes, 'maps composed in rank order')
    call MPI_Op_free(op, e)
    call expect(op == MPI_OP_NULL, 'a freed operation is null')
  end subroutine

  subroutine types_for_each_peer()
    integer, parameter :: ones(3) = 1, places(3) = [0, 4, 8], types(3) = [MPI_INTEGER, MPI_INTEGER4, MPI_INTEGER]
    integer, volatile :: sent(3), got(3)
    integer :: request, mine(3)
    sent = 10*rank + [0, 1, 2]
    mine = types(rank + 1)
    call MPI_Ialltoallw(sent, ones, places, types, got, ones, places, mine, world, request, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    call expect(all(got == [0, 10, 20] + rank), 'a block from each rank')
    mine = MPI_INTEGER
    call MPI_Alltoallw(MPI_IN_PLACE, [0], [0], [MPI_DATATYPE_NULL], got, ones, places, mine, world, e)
    call expect(all(got == sent), 'the blocks go back in place')
  end subroutine

  subroutine types_for_each_remote_peer()
    integer, parameter :: types(2) = MPI_INTEGER
    integer :: side, bridge, got(2), merged, place
    call MPI_Comm_split(world, min(rank, 1), 0, side, e)
    call MPI_Intercomm_create(side, 0, world, 1 - min(rank, 1), 0, bridge, e)
    got = -1
    call MPI_Alltoallw([rank + 5, rank + 7], [1, 1], [0, 4], types, got, [1, 1], [0, 4], types, bridge, e)
    call expect(all(got == merge([6, 7], [2*rank + 3, -1], rank == 0)), 'a block from each remote rank')
    call MPI_Intercomm_merge(bridge, rank == 0, merged, e)
    call MPI_Comm_rank(merged, place, e)
    call expect(place == previous, 'the high side comes last')
  end subroutine

  subroutine grids()
    integer, parameter :: types(4) = MPI_INTEGER, ones(4) = 1
    integer(ak), parameter :: places(4) = [0, 4, 8, 12]
    integer :: grid, dims(2), coordinates(2), got(4), line, length
    logical :: periods(2)
    call MPI_Cart_create(world, 2, [3, 1], [.true., .false.], .false., grid, e)
    call MPI_Cart_get(grid, 2, dims, periods, coordinates, e)
    call expect(periods(1) .and. .not. periods(2) .and. all(coordinates == [rank, 0]), 'the grid')
    got = -1
    call MPI_Neighbor_alltoallw(10*rank + [1, 2, 3, 4], ones, places, types, got, ones, places, types, grid, e)
    call expect(all(got == [10*previous + 2, 10*next + 1, -1, -1]), 'a block from each neighbour')
    call MPI_Cart_sub(grid, [.false., .true.], line, e)
    call MPI_Comm_size(line, length, e)
    call expect(length == 1, 'the second dimension remains')
  end subroutine

  subroutine graphs()
    integer :: graph, inward, outward, sources(1), targets(1), weights(1), others(1)
    logical :: weighted
    call MPI_Dist_graph_create_adjacent(world, 1, [previous], MPI_UNWEIGHTED, 1, [next], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, inward, outward, weighted, e)
    call expect(inward == 1 .and. outward == 1 .and. .not. weighted, 'an unweighted ring')
    if (rank == 0) then
      call MPI_Dist_graph_create(world, 1, [1], [1], [2], [9], MPI_INFO_NULL, .false., graph, e)
    else
      call MPI_Dist_graph_create(world, 0, [0], [0], [0], MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, .false., graph, e)
    end if
    call MPI_Dist_graph_neighbors_count(graph, inward, outward, weighted, e)
    call MPI_Dist_graph_neighbors(graph, inward, sources, weights, outward, targets, others, e)
    call expect(weighted, 'a weighted graph')
    if (rank == 2) call expect(inward == 1 .and. sources(1) == 1 .and. weights(1) == 9, 'its one edge')
  end subroutine
end program
