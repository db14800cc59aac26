/* Tunables as control variables. */
#include "tool.h"

static int scope_of(const char *name)
{
    int index, scope;
    MPI_T_cvar_get_index(name, &index);
    EXPECT_OK(MPI_T_cvar_get_info(index, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, &scope));
    return scope;
}

CASE(the_environment_shows_before_init_and_after_finalize, .ranks = {1}, .own_init = true, .ferrule_only = true,
     .env = "FERRULE_BTL_SM_EAGER_LIMIT=3k FERRULE_BTL=self")
{
    for (int round = 0; round < 2; round++) {
        unsigned long long limit = 0;
        char text[256];
        start_tools();
        MPI_T_cvar_handle handle = control("btl_sm_eager_limit"), stale = handle;
        MPI_T_cvar_read(handle, &limit);
        EXPECT_EQ(limit, 3 * KIB);
        MPI_T_cvar_read(control("btl"), text);
        EXPECT_STR_EQ(text, "self");
        MPI_T_cvar_handle_free(&handle);
        EXPECT_EQ(handle, MPI_T_CVAR_HANDLE_NULL);
        EXPECT_EQ(MPI_T_cvar_read(stale, &limit), MPI_T_ERR_INVALID_HANDLE);
        MPI_T_finalize();
        if (round == 0) {
            MPI_Init(NULL, NULL);
            MPI_Finalize();
        }
    }
}

CASE(a_choice_written_before_init_takes_effect, .ranks = {1}, .own_init = true, .ferrule_only = true)
{
    char name[64];
    int index, items, length = sizeof name, choice;
    MPI_Datatype type;
    MPI_T_enum choices;
    MPI_Errhandler handler;

    start_tools();
    MPI_T_cvar_get_index("mpi_initial_errhandler", &index);
    MPI_T_cvar_get_info(index, NULL, NULL, NULL, &type, &choices, NULL, NULL, NULL, NULL);
    EXPECT_OK(MPI_T_enum_get_info(choices, &items, name, &length));
    EXPECT(type == MPI_INT && items == 3);
    length = sizeof name;
    MPI_T_enum_get_item(choices, 2, &choice, name, &length);
    EXPECT_STR_EQ(name, "mpi_errors_return");
    EXPECT_EQ(MPI_T_enum_get_item(choices, 3, &choice, name, &length), MPI_T_ERR_INVALID_INDEX);
    EXPECT_EQ(MPI_T_enum_get_info(MPI_T_ENUM_NULL, &items, name, &length), MPI_T_ERR_INVALID_HANDLE);

    MPI_T_cvar_handle handle = control("mpi_initial_errhandler");
    EXPECT_EQ(MPI_T_cvar_write(handle, &items), MPI_T_ERR_INVALID);
    EXPECT_EQ(MPI_T_cvar_write(handle, &choice), MPI_SUCCESS);
    EXPECT_EQ(MPI_T_cvar_write(control("btl"), "pigeon"), MPI_T_ERR_INVALID);
    EXPECT_EQ(MPI_T_cvar_write(control("btl"), "self"), MPI_SUCCESS);
    MPI_Init(NULL, NULL);
    MPI_Comm_get_errhandler(WORLD, &handler);
    EXPECT_EQ(handler, MPI_ERRORS_RETURN);
    EXPECT_EQ(scope_of("btl"), MPI_T_SCOPE_ALL_EQ);
    EXPECT_EQ(MPI_T_cvar_write(handle, &choice), MPI_T_ERR_CVAR_SET_NEVER);
    MPI_Finalize();
    MPI_T_finalize();
}

CASE(a_new_eager_limit_applies_to_the_next_send, .ranks = {2}, .env = "FERRULE_BTL=self,sm", .ferrule_only = true)
{
    int data[25] = {0}, done;
    MPI_Request request;

    start_tools();
    EXPECT_EQ(scope_of("btl_sm_eager_limit"), MPI_T_SCOPE_LOCAL);
    EXPECT_EQ(scope_of("btl"), MPI_T_SCOPE_READONLY);
    if (rank == 0) {
        MPI_T_cvar_handle limit = control("btl_sm_eager_limit");
        /* These open the quick path. */
        MPI_Send(data, 25, MPI_INT, 1, 0, WORLD);
        MPI_Send(data, 25, MPI_INT, 1, 0, WORLD);
        EXPECT_EQ(MPI_T_cvar_write(limit, &(unsigned long long){1ULL << 60}), MPI_T_ERR_INVALID);
        EXPECT_EQ(MPI_T_cvar_write(limit, &(unsigned long long){sizeof data - 1}), MPI_SUCCESS);
        data[24] = 7;
        MPI_Isend(data, 25, MPI_INT, 1, 0, WORLD, &request);
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        EXPECT(!done);
        raise_flag("tested");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        for (int i = 0; i < 3; i++) {
            if (i == 2)
                await_flag("tested");
            MPI_Recv(data, 25, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        }
        EXPECT_EQ(data[24], 7);
    }
    MPI_T_finalize();
}
