/* Preloaded into unmodified programs. At MPI_Finalize each process writes its rank, its world's size
 * and its memory map to a file in WITNESS_FOLDER. It links no MPI, so it loads none. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { STANDARD_WORLD = 0x101, MPICH_WORLD = 0x44000000 };

static void *need(void *pointer, const char *what)
{
    if (!pointer) {
        fprintf(stderr, "witness: cannot find %s\n", what);
        abort();
    }
    return pointer;
}

struct search {
    int objects_to_skip;
    const char *name;
};

static int take_name(struct dl_phdr_info *object, size_t size, void *data)
{
    struct search *search = data;
    (void)size;
    search->name = object->dlpi_name;
    return search->objects_to_skip-- == 0;
}

/* RTLD_NEXT would miss a library that Python has loaded privately, so every object is asked. */
static void *find(const char *symbol)
{
    for (int index = 0;; index++) {
        struct search search = {index, NULL};
        if (!dl_iterate_phdr(take_name, &search))
            return NULL;
        void *object = dlopen(*search.name ? search.name : NULL, RTLD_LAZY | RTLD_NOLOAD);
        void *address = object ? dlsym(object, symbol) : NULL;
        if (address)
            return address;
    }
}

static int ask_world(const char *function)
{
    void *address = need(find(function), function), *world = find("ompi_mpi_comm_world");
    int (*abi_version)(int *, int *) = find("PMPI_Abi_get_version");
    int major = -1, minor, answer = -1;
    if (!world && abi_version && abi_version(&major, &minor) == 0 && major > 0)
        world = (void *)(uintptr_t)STANDARD_WORLD;
    if (world)
        ((int (*)(void *, int *))address)(world, &answer);
    else
        ((int (*)(int, int *))address)(MPICH_WORLD, &answer);
    return answer;
}

static void record_rank(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%d", (char *)need(getenv("WITNESS_FOLDER"), "WITNESS_FOLDER"), (int)getpid());
    FILE *record = need(fopen(path, "w"), path), *maps = need(fopen("/proc/self/maps", "r"), "the memory map");
    fprintf(record, "%d %d\n", ask_world("PMPI_Comm_rank"), ask_world("PMPI_Comm_size"));
    for (int byte; (byte = getc(maps)) != EOF;)
        putc(byte, record);
    fclose(maps);
    fclose(record);
}

void mpi_finalize_(int *ierror)
{
    record_rank();
    void (*finalize)(int *) = need(find("pmpi_finalize_"), "pmpi_finalize_");
    finalize(ierror);
}

int MPI_Finalize(void)
{
    record_rank();
    int (*finalize)(void) = need(find("PMPI_Finalize"), "PMPI_Finalize");
    return finalize();
}
