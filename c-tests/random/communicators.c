/* Communicators, made from one another and kept in slots. A slot may hold different communicators on different ranks,
 * as after a split, or none. Each has our own list of its members. */
#include "random.h"

struct comm comm_like_world(MPI_Comm handle)
{
    struct comm comm = {.handle = handle, .duplication = MPI_REQUEST_NULL, .size = world_size, .me = world_rank};
    for (int i = 0; i < world_size; i++)
        comm.world[i] = i;
    return comm;
}

struct range group_of(const struct comm *comm, int member)
{
    if (member < comm->second_group)
        return (struct range){0, comm->second_group};
    return (struct range){comm->second_group, comm->size - comm->second_group};
}

/* Those that the member can send to. */
struct range peers_of(const struct comm *comm, int member)
{
    return group_of(comm, member < comm->second_group ? comm->second_group : 0);
}

int rank_of(const struct comm *comm, int member)
{
    return member - group_of(comm, member).first;
}

static void expect_group(MPI_Group group, const struct comm *comm, struct range members)
{
    int size, ranks[MOST_RANKS], in_world[MOST_RANKS];
    MPI_Group world;
    MPI_Group_size(group, &size);
    EXPECT(size, members.size, "a new communicator's group");
    for (int i = 0; i < size; i++)
        ranks[i] = i;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(group, size, ranks, world, in_world);
    for (int i = 0; i < size; i++)
        EXPECT(in_world[i], comm->world[members.first + i], "a new communicator's group");
    MPI_Group_free(&world);
    MPI_Group_free(&group);
}

static void expect_members(const struct comm *comm)
{
    int rank, is_inter;
    MPI_Group group;
    EXPECT(comm->handle != MPI_COMM_NULL, comm->size > 0, "a new communicator");
    if (comm->size == 0)
        return;
    MPI_Comm_rank(comm->handle, &rank);
    MPI_Comm_test_inter(comm->handle, &is_inter);
    EXPECT(rank, rank_of(comm, comm->me), "a new communicator");
    EXPECT(is_inter, comm->second_group > 0, "a new communicator");
    MPI_Comm_group(comm->handle, &group);
    expect_group(group, comm, group_of(comm, comm->me));
    if (is_inter) {
        MPI_Comm_remote_group(comm->handle, &group);
        expect_group(group, comm, peers_of(comm, comm->me));
    }
}

/* Null if this rank has none there. */
struct comm *comm_in(int slot)
{
    struct comm *comm = &actor.comms[slot];
    if (comm->size > 0 && comm->duplication != MPI_REQUEST_NULL) {
        doing("completing MPI_Comm_idup");
        MPI_Wait(&comm->duplication, MPI_STATUS_IGNORE);
        expect_members(comm);
    }
    return comm->size > 0 ? comm : NULL;
}

static void add_member(struct comm *child, const struct comm *parent, int member)
{
    if (member == parent->me)
        child->me = child->size;
    child->world[child->size++] = parent->world[member];
}

static void split(struct dice *dice, const struct comm *parent, struct comm *child)
{
    enum { KEYS = 3 };
    int colors[MOST_RANKS], keys[MOST_RANKS], choices = between(dice, 1, 2);
    for (int i = 0; i < parent->size; i++) {
        colors[i] = one_in(dice, 8) ? MPI_UNDEFINED : below(dice, choices);
        keys[i] = below(dice, KEYS);
    }
    doing("MPI_Comm_split");
    MPI_Comm_split(parent->handle, colors[parent->me], keys[parent->me], &child->handle);
    for (int side = parent->second_group == 0; side < 2; side++) {
        struct range group = group_of(parent, side ? parent->size - 1 : 0);
        child->second_group = child->size;
        for (int key = 0; key < KEYS; key++)
            for (int i = group.first; i < group.first + group.size; i++)
                if (keys[i] == key && colors[i] == colors[parent->me])
                    add_member(child, parent, i);
    }
    bool lacks_a_side = parent->second_group && (child->second_group == 0 || child->second_group == child->size);
    if (colors[parent->me] == MPI_UNDEFINED || lacks_a_side)
        child->size = 0;
}

/* The chosen members in a shuffled order, by one of several ways to build a group. */
static void create(struct dice *dice, const struct comm *parent, struct comm *child)
{
    int order[MOST_RANKS], length = between(dice, (parent->size + 1) / 2, parent->size), cut = below(dice, length + 1);
    MPI_Group all, head, chosen, rest, others, group;
    shuffle(dice, order, parent->size);
    MPI_Comm_group(parent->handle, &all);
    MPI_Group_incl(all, cut, order, &head);
    MPI_Group_incl(all, parent->size - cut, order + cut, &rest);
    MPI_Group_excl(all, length, order, &others);
    MPI_Group_difference(rest, others, &chosen);
    MPI_Group_union(head, chosen, &group);
    child->me = -1;
    for (int i = 0; i < length; i++)
        add_member(child, parent, order[i]);
    if (child->me < 0)
        child->size = 0;
    doing("MPI_Comm_create or MPI_Comm_create_group of %d", length);
    if (one_in(dice, 2))
        MPI_Comm_create(parent->handle, group, &child->handle);
    else if (child->size > 0)
        MPI_Comm_create_group(parent->handle, group, action_tag(), &child->handle);
    MPI_Group *made[] = {&all, &head, &chosen, &rest, &others, &group};
    for (int i = 0; i < LENGTH(made); i++)
        if (*made[i] != MPI_GROUP_EMPTY)
            MPI_Group_free(made[i]);
}

static void make_intercommunicator(struct dice *dice, const struct comm *parent, struct comm *child)
{
    int order[MOST_RANKS];
    MPI_Comm local;
    shuffle(dice, order, parent->size);
    for (int i = 0; i < parent->size; i++)
        add_member(child, parent, order[i]);
    child->second_group = between(dice, 1, parent->size - 1);
    int leaders[] = {below(dice, child->second_group), between(dice, child->second_group, child->size - 1)};
    int side = child->me >= child->second_group;
    doing("MPI_Intercomm_create of %d and %d", child->second_group, child->size - child->second_group);
    MPI_Comm_split(parent->handle, side, child->me, &local);
    MPI_Intercomm_create(local, rank_of(child, leaders[side]), actor.side, child->world[leaders[!side]], 1,
                         &child->handle);
    MPI_Comm_free(&local);
}

static void merge(struct dice *dice, const struct comm *parent, struct comm *child)
{
    int first = one_in(dice, 2) ? parent->second_group : 0;
    for (int i = 0; i < parent->size; i++)
        add_member(child, parent, (first + i) % parent->size);
    doing("MPI_Intercomm_merge");
    MPI_Intercomm_merge(parent->handle, group_of(parent, parent->me).first != first, &child->handle);
}

/* The slot must be empty. */
void make_communicator(struct dice *dice, int parent_slot, int slot)
{
    const struct comm *parent = comm_in(parent_slot);
    struct comm *child = &actor.comms[slot];
    if (!parent)
        return;
    *child = (struct comm){.handle = MPI_COMM_NULL, .duplication = MPI_REQUEST_NULL};
    int way = below(dice, 9);
    if (way < 2) {
        *child = *parent;
        doing("MPI_Comm_%sdup", way ? "i" : "");
        if (way) {
            MPI_Comm_idup(parent->handle, &child->handle, &child->duplication);
            return;
        }
        MPI_Comm_dup(parent->handle, &child->handle);
    } else if (way < 4) {
        split(dice, parent, child);
    } else if (parent->second_group) {
        merge(dice, parent, child);
    } else if (way < 5) {
        create(dice, parent, child);
    } else if (way < 7 && parent->size > 1) {
        make_intercommunicator(dice, parent, child);
    } else {
        make_topology(dice, parent, child);
    }
    expect_members(child);
}

/* Operations on it may still be under way. */
void free_communicator(int slot)
{
    if (!comm_in(slot))
        return;
    doing("MPI_Comm_free");
    MPI_Comm_free(&actor.comms[slot].handle);
    actor.comms[slot].size = 0;
}
