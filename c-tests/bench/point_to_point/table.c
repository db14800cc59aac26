#include "probes.h"

#include <stdio.h>

int variant(const char *words)
{
    char word[32];
    for (int position = 1, length; sscanf(words, "%31s%n", word, &length) == 1; position++, words += length)
        if (has(word))
            return position;
    return 0;
}

const struct probe probes[] = {
    {"rally", rally, 8},
    {"persistent-rally", persistent_rally, 8},
    {"partitioned-rally", partitioned_rally, 8},
    {"to-self", to_self, 8},
    {"ring", ring, 8},
    {"halo", halo, 8},
    {"completion", completion, 8},
    {"burst", burst, 8},
    {"many-to-one", many_to_one, 8},
    {"query", query, 0},
    {NULL, NULL, 0},
};
