/* Uses all that ranks of one host share, checks the data, and prints for each rank the first rank of its host.
 *
 *     sharing [WORD...]
 *
 * `undumpable` makes the process so after MPI_Init. `busy` has rank 0 stay outside MPI until the last rank has sent to it.
 * `spawn COMMAND...` also spawns two processes with that command, which must run this program.
 * `run COMMAND` has every rank run a shell command before and after MPI_Finalize. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(3)))

enum { COUNT = 300000 };
/* Linked without PIE, these have the same address in every rank, so a copy from the wrong process would succeed. */
static int out[COUNT], in[COUNT], exposed;

static void put_to_next(MPI_Win win, const int *base, int rank, int size)
{
    const int value = 100 + rank;
    MPI_Win_fence(0, win);
    MPI_Put(&value, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EXPECT(*base == 100 + (rank + size - 1) % size);
    MPI_Win_free(&win);
}

static void use(MPI_Comm comm, int is_one_host)
{
    int rank, size, sum, *base;
    MPI_Win win;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    const int previous = (rank + size - 1) % size;
    for (int at = 0; at < COUNT; at++)
        out[at] = at + rank;
    MPI_Sendrecv(out, COUNT, MPI_INT, (rank + 1) % size, 0, in, COUNT, MPI_INT, previous, 0, comm, MPI_STATUS_IGNORE);
    for (int at = 0; at < COUNT; at++)
        EXPECT(in[at] == at + previous);
    for (int round = 0; round < 20; round++) {
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
        EXPECT(sum == size * (size - 1) / 2);
    }
    exposed = 0;
    MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, comm, &win);
    put_to_next(win, &exposed, rank, size);
    (is_one_host ? MPI_Win_allocate_shared : MPI_Win_allocate)(sizeof *base, 1, MPI_INFO_NULL, comm, &base, &win);
    put_to_next(win, base, rank, size);
}

static void share_a_file_pointer(int rank, int size)
{
    MPI_File file;
    MPI_Offset end;
    const int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "shared", mode, MPI_INFO_NULL, &file);
    MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_get_position_shared(file, &end);
    EXPECT(end == size * (MPI_Offset)sizeof rank);
    MPI_File_close(&file);
}

static void reach_a_busy_rank(int rank, int size)
{
    int value = rank;
    if (rank == size - 1) {
        MPI_Send(&value, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
        fclose(fopen("sent", "w"));
    } else if (rank == 0) {
        while (unlink("sent") != 0)
            usleep(1000);
        MPI_Recv(&value, 1, MPI_INT, size - 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(value == size - 1);
    }
}

static void use_both_jobs(MPI_Comm other, int is_child)
{
    MPI_Comm both;
    MPI_Intercomm_merge(other, is_child, &both);
    use(both, 1);
    MPI_Comm_free(&both);
    MPI_Comm_disconnect(&other);
}

int main(int argc, char **argv)
{
    int rank, size, first;
    const char *command = NULL;
    MPI_Comm host, other;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        use_both_jobs(other, 1);
        return MPI_Finalize();
    }
    for (char **word = argv + 1; *word; word++) {
        if (strcmp(*word, "undumpable") == 0) {
            prctl(PR_SET_DUMPABLE, 0);
        } else if (strcmp(*word, "busy") == 0) {
            reach_a_busy_rank(rank, size);
        } else if (strcmp(*word, "run") == 0) {
            command = *++word;
        } else {
            MPI_Comm_spawn(word[1], word + 2, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
            use_both_jobs(other, 0);
            break;
        }
    }
    EXPECT(!command || system(command) == 0);
    use(MPI_COMM_WORLD, 0);
    share_a_file_pointer(rank, size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    use(host, 1);
    MPI_Allreduce(&rank, &first, 1, MPI_INT, MPI_MIN, host);
    MPI_Comm_free(&host);
    MPI_Gather(&first, 1, MPI_INT, in, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (int at = 0; rank == 0 && at < size; at++)
        printf("%s%d%s", at == 0 ? "hosts " : "", in[at], at == size - 1 ? "\n" : " ");
    fflush(stdout);
    MPI_Finalize();
    EXPECT(!command || system(command) == 0);
    return 0;
}
