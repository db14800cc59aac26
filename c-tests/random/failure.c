/* Says what went wrong, where in the plan, and how to see it again. */
#include "random.h"

#include <stdarg.h>
#include <unistd.h>

void doing(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(actor.doing, sizeof actor.doing, format, values);
    va_end(values);
    if (options.verbose)
        fprintf(stderr, "rank %d, thread %d, step %d, action %d: %s\n", world_rank, actor.thread, actor.step,
                actor.action, actor.doing);
}

void fail(const char *format, ...)
{
    static char line[1 << 14];
    flockfile(stderr);
    setvbuf(stderr, line, _IOFBF, sizeof line);
    fprintf(stderr, "random: seed %llu, step %d, action %d, rank %d, thread %d: ", (unsigned long long)options.seed,
            actor.step, actor.action, world_rank, actor.thread);
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fprintf(stderr, "\nrandom: last begun: %s\nrandom: repeat in an empty folder with:", actor.doing);
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "FERRULE_", 8) == 0 || strncmp(*variable, "MX_", 3) == 0)
            fprintf(stderr, " %.*s'%s'", (int)strcspn(*variable, "=") + 1, *variable, strchr(*variable, '=') + 1);
    fprintf(stderr, " mpiexec -n %d", world_size);
    for (char **word = options.words; *word; word++)
        fprintf(stderr, " %s", *word);
    fputc('\n', stderr);
    fflush(stderr);
    _exit(1);
}

void expect_number(long long found, long long expected, const char *name, const char *what)
{
    if (found != expected)
        fail("%s: %s is %lld, expected %lld", what, name, found, expected);
}

static void fail_with(int code)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    fail("expected success, but: %s", text);
}

#define REPORTER(name, Kind)                                                                                           \
    static void on_error_of_##name(MPI_##Kind *object, int *code, ...)                                                 \
    {                                                                                                                  \
        (void)object;                                                                                                  \
        fail_with(*code);                                                                                              \
    }                                                                                                                  \
    void report_errors_of_##name(MPI_##Kind object)                                                                    \
    {                                                                                                                  \
        MPI_Errhandler handler;                                                                                        \
        MPI_##Kind##_create_errhandler(on_error_of_##name, &handler);                                                  \
        MPI_##Kind##_set_errhandler(object, handler);                                                                  \
        MPI_Errhandler_free(&handler);                                                                                 \
    }

REPORTER(comm, Comm)
REPORTER(window, Win)
REPORTER(file, File)
