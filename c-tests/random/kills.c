/* A rank arranges its own death: on reaching a place in the plan it sets a timer, whose SIGKILL falls wherever the rank
 * then is, mostly inside MPI. */
#include "random.h"

#include <signal.h>
#include <sys/stat.h>
#include <time.h>

static struct kill {
    int rank, incarnation, visits, microseconds;
    char place[8];
} kills[4 * MOST_RANKS];
static int kill_count, incarnation, rank;

bool plan_kill(const char *text)
{
    struct kill *kill = &kills[kill_count];
    return kill_count++ < LENGTH(kills) &&
           sscanf(text, "%d:%d:%7[a-z]:%d:%d", &kill->rank, &kill->incarnation, kill->place,
                  &kill->visits, &kill->microseconds) == 5;
}

/* Each start of a rank leaves a mark in the working folder. MPI has not begun, so the launcher gives the rank. */
void count_incarnation(void)
{
    char path[64];
    if (kill_count == 0)
        return;
    if (!getenv("PMI_RANK"))
        fail("--kill needs a launcher that sets PMI_RANK");
    rank = atoi(getenv("PMI_RANK"));
    do
        snprintf(path, sizeof path, "incarnation-%d-%d", rank, ++incarnation);
    while (mkdir(path, 0700) != 0 && incarnation < 1000);
}

void reach(const char *place)
{
    for (struct kill *kill = kills; kill < kills + kill_count; kill++) {
        if (kill->rank != rank || kill->incarnation != incarnation || strcmp(kill->place, place) != 0 ||
            --kill->visits != 0)
            continue;
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
        struct itimerspec delay = {.it_value = {kill->microseconds / 1000000, kill->microseconds % 1000000 * 1000 + 1}};
        timer_t timer;
        if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 || timer_settime(timer, 0, &delay, NULL) != 0)
            fail("cannot set a timer");
    }
}
