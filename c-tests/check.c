/* The expectations and the small tools that check.h declares. */
#include "check.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define FAIL_AT(site, ...) check_fail((site).file, (site).line, __VA_ARGS__)

static _Thread_local char current_context[256];

void context(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current_context, sizeof current_context, format, arguments);
    va_end(arguments);
}

/* Exits without MPI_Abort, which needs a working, initialised library. The launcher ends the other ranks. */
void check_fail(const char *file, int line, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: check failed on rank %d of %d: %s%s%s\n", file, line, rank, size, current_context,
            *current_context ? ": " : "", message);
    _exit(1);
}

void check_real(struct check_site site, long double got, long double want)
{
    if (got != want)
        FAIL_AT(site, "%s is %.21Lg, expected %.21Lg", site.text, got, want);
}

void check_string(struct check_site site, const char *got, const char *want)
{
    if (strcmp(got, want) != 0)
        FAIL_AT(site, "%s is \"%s\", expected \"%s\"", site.text, got, want);
}

void check_error(struct check_site site, int code, int class, const char *class_name, const char *const pieces[])
{
    char message[MPI_MAX_ERROR_STRING] = "success";
    int got = MPI_SUCCESS, length;

    if (code != MPI_SUCCESS) {
        MPI_Error_class(code, &got);
        MPI_Error_string(code, message, &length);
    }
    if (got != class)
        FAIL_AT(site, "%s gave class %d (%s), expected %s", site.text, got, message, class_name);
    for (const char *rest = message; on_ferrule && *pieces; pieces++) {
        const char *found = strstr(rest, *pieces);
        if (!found)
            FAIL_AT(site, "%s said \"%s\", expected \"%s\" within \"%s\"", site.text, message, *pieces, rest);
        rest = found + strlen(*pieces);
    }
}

uint64_t mix(uint64_t value)
{
    value = (value + 1) * UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 31) * UINT64_C(0xd6e8feb86659fd93);
    return value ^ value >> 29;
}

/* The pattern's words step by an odd number, so that no shifted copy of it matches. */
static const uint64_t PATTERN_STEP = UINT64_C(0x9fb21c651e98df25);

void fill(void *buffer, size_t bytes, uint64_t seed)
{
    unsigned char *at = buffer;
    uint64_t word = mix(seed);
    for (; bytes >= sizeof word; bytes -= sizeof word, at += sizeof word, word += PATTERN_STEP)
        memcpy(at, &word, sizeof word);
    if (bytes > 0)
        memcpy(at, &word, bytes);
}

void check_filled(struct check_site site, const void *buffer, size_t bytes, uint64_t seed)
{
    const unsigned char *got = buffer;
    uint64_t word = mix(seed);
    size_t at = 0;

    for (; at + sizeof word <= bytes && memcmp(got + at, &word, sizeof word) == 0; at += sizeof word)
        word += PATTERN_STEP;
    for (const unsigned char *want = (const unsigned char *)&word; at < bytes; at++, want++)
        if (got[at] != *want)
            FAIL_AT(site, "byte %zu of %zu in %s is 0x%02x, expected 0x%02x", at, bytes, site.text, got[at], *want);
}

void check_bytes(struct check_site site, const void *buffer, size_t bytes, int value)
{
    const unsigned char *got = buffer, want = (unsigned char)value;
    if (bytes == 0 || (got[0] == want && memcmp(got, got + 1, bytes - 1) == 0))
        return;
    size_t at = 0;
    while (got[at] == want)
        at++;
    FAIL_AT(site, "byte %zu of %zu in %s is 0x%02x, expected 0x%02x", at, bytes, site.text, got[at], want);
}

void *zeroed(size_t count, size_t each)
{
    void *memory = calloc(count ? count : 1, each ? each : 1);
    if (!memory)
        FAIL("no memory for %zu items of %zu bytes", count, each);
    return memory;
}

MPI_Status *dirty(MPI_Status *status)
{
    return memset(status, 0x5a, sizeof *status);
}

int count_of(const MPI_Status *status, MPI_Datatype type)
{
    int count = -1;
    EXPECT_OK(MPI_Get_count(status, type, &count));
    return count;
}

int elements_of(const MPI_Status *status, MPI_Datatype type)
{
    int elements = -1;
    EXPECT_OK(MPI_Get_elements(status, type, &elements));
    return elements;
}

void errors_return(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

void expect_usable(MPI_Comm comm)
{
    int one = 1, sum = 0, members = -1;
    EXPECT_OK(MPI_Comm_size(comm, &members));
    EXPECT_OK(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm));
    EXPECT_EQ(sum, members);
}

void raise_flag(const char *name)
{
    FILE *file = fopen(name, "wx");
    if (!file)
        FAIL("cannot raise the flag %s: %s", name, strerror(errno));
    fclose(file);
}

void await_flag(const char *name)
{
    while (access(name, F_OK) != 0)
        nap(1);
}

void nap(int milliseconds)
{
    struct timespec left = {.tv_sec = milliseconds / 1000, .tv_nsec = milliseconds % 1000 * 1000000L};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

long peak_kib(void)
{
    struct rusage usage;
    EXPECT_EQ(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_maxrss;
}
