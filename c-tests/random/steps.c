/* Draws the actions of a step. Each gets dice of its own, so a rank that has no part in one still draws the same
 * next. */
#include "random.h"

#include <unistd.h>

enum action { BATCH, RACE, SHIFT, PARTITIONS, CANCEL, ONE_COLLECTIVE, LONG_RUN, MAKE, FREE, WINDOW, FILE_ACCESS };

static const struct {
    enum topic topic;
    int weight;
} ACTIONS[] = {
    [BATCH] = {MESSAGES, 16},      [RACE] = {MESSAGES, 4},      [SHIFT] = {MESSAGES, 5},
    [PARTITIONS] = {MESSAGES, 3},  [CANCEL] = {MESSAGES, 3},    [ONE_COLLECTIVE] = {COLLECTIVES, 40},
    [LONG_RUN] = {COLLECTIVES, 3}, [MAKE] = {COMMUNICATORS, 12}, [FREE] = {COMMUNICATORS, 1},
    [WINDOW] = {WINDOWS, 5},       [FILE_ACCESS] = {FILES, 2},
};

_Thread_local struct actor actor;

/* The first of the tags that only this action of this thread uses. */
int action_tag(void)
{
    return ((actor.step % 1024 * MOST_ACTIONS + actor.action) * (MOST_THREADS + 1) + actor.thread) * TAGS_OF_AN_ACTION;
}

/* So that ranks run ahead of each other, and sometimes for long enough that others sleep or call a progress thread. */
void maybe_pause(void)
{
    if (!options.without[PAUSES] && one_in(&actor.whim, 24))
        usleep(below(&actor.whim, one_in(&actor.whim, 10) ? 8000 : 400));
}

static enum action draw_action(struct dice *dice)
{
    int total = 0, action = 0;
    for (int i = 0; i < LENGTH(ACTIONS); i++)
        total += ACTIONS[i].weight;
    for (int ticket = below(dice, total); ticket >= ACTIONS[action].weight; action++)
        ticket -= ACTIONS[action].weight;
    return action;
}

static void run_collective(struct dice *dice, const struct comm *comm, enum form form, int most_bytes)
{
    (one_in(dice, 2) ? move_data : reduce_data)(dice, comm, form, most_bytes);
}

/* Long enough for a communicator to change to shared memory, and to go round its buffers there. */
static void run_many_collectives(struct dice *dice, const struct comm *comm)
{
    for (int left = between(dice, 17, 50); left > 0; left--) {
        struct dice next = {roll(dice)};
        run_collective(&next, comm, one_in(dice, 8) ? NONBLOCKING : BLOCKING, one_in(dice, 6) ? LONGEST : 3000);
        maybe_pause();
    }
}

static void act(enum action action, struct dice *dice)
{
    int slot = one_in(dice, 5) ? 0 : below(dice, SLOTS), target = between(dice, actor.lasting, SLOTS - 1);
    /* Only here may a rank wait for all that it has started, and other messages cannot meet the batch's wildcards. */
    if (action != ONE_COLLECTIVE && action != LONG_RUN && action != WINDOW && action != FILE_ACCESS) {
        finish_batch();
        if (one_in(&actor.whim, 6))
            finish_tasks();
    }
    if (action == MAKE || action == FREE) {
        free_communicator(target);
        if (action == MAKE)
            make_communicator(dice, slot == target || one_in(dice, 3) ? 0 : slot, target);
        return;
    }
    bool on_shared = actor.shared && ACTIONS[action].topic == MESSAGES && action != RACE && one_in(dice, 2);
    const struct comm *comm = on_shared ? actor.shared : comm_in(slot);
    if (!comm || (comm->second_group && action != BATCH && ACTIONS[action].topic != COLLECTIVES))
        return;
    switch (action) {
    case BATCH: begin_batch(dice, comm); break;
    case RACE: race_to_one_rank(dice, comm); break;
    case SHIFT: shift(dice, comm); break;
    case PARTITIONS: shift_partitions(dice, comm); break;
    /* MPICH on UCX follows an unset pointer when it cancels a send that has already left. */
    case CANCEL: (one_in(dice, 3) && !options.spares_mpich ? cancel_sends : cancel_receives)(dice, comm); break;
    case ONE_COLLECTIVE: run_collective(dice, comm, below(dice, 5) % 3, LONGEST); break;
    case LONG_RUN: run_many_collectives(dice, comm); break;
    case WINDOW: use_window(dice, comm); break;
    default: use_file(dice, comm); break;
    }
}

/* Nothing is left under way. */
void run_actions(struct dice *dice)
{
    int actions = between(dice, 8, MOST_ACTIONS - 1);
    for (actor.action = 1; actor.action <= actions; actor.action++) {
        enum action action = draw_action(dice);
        struct dice next = {roll(dice)};
        if (!options.without[ACTIONS[action].topic])
            act(action, &next);
        advance_batch(below(dice, 16));
        maybe_pause();
        if (one_in(&actor.whim, 4))
            poll_tasks();
    }
    actor.action = 0;
    finish_batch();
    finish_tasks();
}
