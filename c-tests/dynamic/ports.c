/* Ports, service names, and joining through a socket. */
#include "jobs.h"

#include <sys/socket.h>

/* MPICH over UCX cannot open a port. */
CASE(two_halves_of_a_job_meet_at_a_published_port, .ranks = {5}, .wrong_peers = PEER_MPICH)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm side, inter;

    MPI_Comm_split(WORLD, rank % 2, 0, &side);
    if (rank == 2) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("evens", MPI_INFO_NULL, port);
    }
    MPI_Barrier(WORLD);
    if (rank == 3)
        MPI_Lookup_name("evens", MPI_INFO_NULL, port);
    for (int round = 0; round < 2; round++) {
        (rank % 2 ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 1, side, &inter);
        expect_reaches(inter, rank % 2 ? "024" : "13");
        MPI_Comm_disconnect(&inter);
    }
    if (rank == 2) {
        MPI_Unpublish_name("evens", MPI_INFO_NULL, port);
        MPI_Close_port(port);
    }
    MPI_Comm_free(&side);
}

CASE(callers_without_a_launcher_queue_at_a_port, .ranks = {2}, .variants = {"FERRULE_BTL=self,tcp"},
     .ferrule_only = true)
{
    char port[MPI_MAX_PORT_NAME] = "";
    pid_t callers[3];
    MPI_Comm inter;

    if (is_singleton()) {
        MPI_Comm_connect(getenv("PORT"), MPI_INFO_NULL, 0, WORLD, &inter);
        expect_talk(inter, 2);
        MPI_Comm_disconnect(&inter);
        return;
    }
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        EXPECT_LE(strlen(port), 255);
        setenv("PORT", port, 1);
        for (int i = 0; i < LENGTH(callers); i++)
            callers[i] = start_singleton();
    }
    for (int i = 0; i < LENGTH(callers); i++) {
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &inter);
        expect_talk(inter, 1);
        MPI_Comm_disconnect(&inter);
    }
    for (int i = 0; rank == 0 && i < LENGTH(callers); i++)
        expect_success_of(callers[i]);
}

static void open_in_rank_0(char *port)
{
    errors_return();
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, MPI_MAX_PORT_NAME, MPI_CHAR, 0, WORLD);
}

CASE(a_port_that_closes_fails_its_callers_while_its_owner_is_outside_mpi, .ranks = {2}, .ferrule_only = true)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;

    open_in_rank_0(port);
    if (rank == 0) {
        nap(100);
        MPI_Close_port(port);
        await_flag("refused");
        EXPECT_ERROR(MPI_Close_port(port), MPI_ERR_PORT, "not a port that this process has open");
    } else {
        for (int attempt = 0; attempt < 2; attempt++)
            EXPECT_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT, "closed");
        raise_flag("refused");
    }
    EXPECT_CLASS(MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &inter), MPI_ERR_PORT);
    port[strlen(port) / 2] ^= 1;
    EXPECT_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 1, WORLD, &inter), MPI_ERR_PORT, "did not come from");
    EXPECT_ERROR(MPI_Comm_connect("", MPI_INFO_NULL, 1, WORLD, &inter), MPI_ERR_PORT, "did not come from");
    EXPECT_EQ(inter, MPI_COMM_NULL);
}

CASE(a_caller_that_timed_out_is_not_accepted_later, .ranks = {3}, .ferrule_only = true)
{
    MPI_Info brief = info_with("timeout", "0.05"), bad = info_with("timeout", "-1");
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;

    open_in_rank_0(port);
    if (rank == 0)
        EXPECT_ERROR(MPI_Comm_accept(port, brief, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT, "within 50ms");
    EXPECT_ERROR(MPI_Comm_connect(port, bad, 0, WORLD, &inter), MPI_ERR_INFO_VALUE, "timeout");
    EXPECT_ERROR(MPI_Comm_connect(port, brief, 1, WORLD, &inter), MPI_ERR_PORT, "member of comm");
    if (rank == 1)
        EXPECT_ERROR(MPI_Comm_connect(port, brief, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT, "within 50ms");
    MPI_Barrier(WORLD);
    if (rank != 1) {
        EXPECT_OK((rank ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter));
        expect_and_free(inter, rank ? "0" : "2");
    }
    MPI_Info_free(&brief);
    MPI_Info_free(&bad);
}

CASE(a_call_that_is_never_accepted_times_out_without_a_hint, .ranks = {2}, .ferrule_only = true,
     .env = "FERRULE_MPI_CONNECT_TIMEOUT=1")
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;

    open_in_rank_0(port);
    if (rank == 1)
        EXPECT_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT, "within 1s");
    MPI_Barrier(WORLD);
}

CASE(a_name_is_published_once_with_or_without_a_launcher, .ranks = {1}, .ferrule_only = true)
{
    const char *service = "a name=with; 100% odd\nletters";
    char port[MPI_MAX_PORT_NAME];

    errors_return();
    EXPECT_ERROR(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_ERR_NAME, "not published");
    EXPECT_OK(MPI_Publish_name(service, MPI_INFO_NULL, "a port=1"));
    EXPECT_ERROR(MPI_Publish_name(service, MPI_INFO_NULL, "another"), MPI_ERR_SERVICE, "already published");
    EXPECT_OK(MPI_Lookup_name(service, MPI_INFO_NULL, port));
    EXPECT_STR_EQ(port, "a port=1");
    EXPECT_OK(MPI_Unpublish_name(service, MPI_INFO_NULL, port));
    EXPECT_ERROR(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE, "not published");
    if (!is_singleton())
        expect_success_of(start_singleton());
}

CASE(joining_leaves_the_socket_as_it_was, .ranks = {1}, .ferrule_only = true)
{
    enum { INHERITED = 40 };
    int ends[2] = {INHERITED};
    pid_t other = 0;
    MPI_Comm inter;
    char letter;

    errors_return();
    if (!is_singleton()) {
        EXPECT_ERROR(MPI_Comm_join(INHERITED, &inter), MPI_ERR_ARG, "connected socket");
        EXPECT(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) && dup2(ends[1], INHERITED) == INHERITED);
        other = start_singleton();
        close(ends[1]);
        close(INHERITED);
    }
    EXPECT_OK(MPI_Comm_join(ends[0], &inter));
    EXPECT(write(ends[0], "x", 1) == 1 && read(ends[0], &letter, 1) == 1 && letter == 'x');
    expect_talk(inter, 1);
    MPI_Comm_disconnect(&inter);
    if (other) {
        expect_success_of(other);
        EXPECT(MPI_Comm_join(ends[0], &inter) != MPI_SUCCESS && inter == MPI_COMM_NULL);
    }
}
