/* saver SCENE: restores a checkpoint, prints what it holds, changes it and saves the next. The committed sample was
 * written by this program, so its prologue and its data must stay as they are. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { LONG = 300 };

static const char *scene;

static int is(const char *name)
{
    return strcmp(scene, name) == 0;
}

int main(int argc, char **argv)
{
    int rank, size, restored, round = 0, sparse[6] = {0}, note = 0, text_len;
    double field[LONG] = {0}, sum = 0;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Count stored;
    MPI_Comm reversed, late;
    MPI_Datatype every_other;
    MPI_Request request;
    scene = argv[1];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    MPI_Type_vector(3, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);

    MPIX_Checkpoint_get_size("growing", &stored);
    int grown = stored == MPI_UNDEFINED ? 0 : (int)stored;
    char *growing = calloc(grown + 2, 1);
    MPIX_Checkpoint_register("growing", growing, grown, MPI_CHAR);
    MPIX_Checkpoint_register("round", &round, 1, MPI_INT);
    MPIX_Checkpoint_register("sparse", sparse, 1, every_other);
    MPIX_Checkpoint_register_c("field", field, is("shorter") ? LONG - 1 : LONG, MPI_DOUBLE);
    MPIX_Checkpoint_register("note", &note, 1, MPI_INT);
    if (!is("more"))
        MPIX_Checkpoint_unregister("note");
    if (is("fewer"))
        MPIX_Checkpoint_unregister("field");
    if (is("save-first"))
        MPIX_Checkpoint_save();
    MPIX_Checkpoint_restore(&restored);

    if (restored)
        MPI_Recv(&note, 1, MPI_INT, MPI_ANY_SOURCE, round, reversed, MPI_STATUS_IGNORE);
    for (int i = 0; i < LONG; i++) {
        sum += field[i];
        field[i] += rank + i;
    }
    printf("rank %d: round %d, \"%s\", sparse %d %d, sum %g, note %d\n", rank, round, growing, sparse[4], sparse[5], sum, note);
    growing[grown] = (char)('a' + round++);
    MPIX_Checkpoint_register("growing", growing, grown + 1, MPI_CHAR);
    sparse[4] = sparse[5] = 10 * round + rank;
    note = 100 * round + rank;
    MPI_Send(&note, 1, MPI_INT, rank, round, reversed);

    if (is("pending") && rank == 1)
        MPI_Irecv(&note, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    if (is("late-message")) {
        MPI_Comm_dup(MPI_COMM_WORLD, &late);
        MPI_Send(&note, 1, MPI_INT, 0, 0, late);
    }
    /* Past this limit a write fails, as on a full disk, or kills the writer. */
    if ((is("no-room") || is("killed-writing")) && rank == 1) {
        signal(SIGXFSZ, is("no-room") ? SIG_IGN : SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000});
    }
    MPI_Comm_set_errhandler(MPI_COMM_SELF, is("no-room") ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL);
    int error = MPIX_Checkpoint_save();
    if (error != MPI_SUCCESS) {
        MPI_Error_string(error, text, &text_len);
        fprintf(stderr, "rank %d goes on: %s\n", rank, text);
    }
    MPI_Recv(&note, 1, MPI_INT, MPI_ANY_SOURCE, round, reversed, MPI_STATUS_IGNORE);
    free(growing);
    MPI_Type_free(&every_other);
    MPI_Comm_free(&reversed);
    MPI_Finalize();
    return note != 100 * round + size - 1 - rank;
}
