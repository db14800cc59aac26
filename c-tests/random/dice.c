/* Random numbers, sizes and data, all from keys. */
#include "random.h"

uint64_t mix(uint64_t a, uint64_t b)
{
    uint64_t z = a * 0xd1342543de82ef95u + b + 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

uint64_t roll(struct dice *dice)
{
    return dice->state = mix(dice->state, 1);
}

int below(struct dice *dice, int bound)
{
    return roll(dice) % bound;
}

int between(struct dice *dice, int least, int most)
{
    return least + below(dice, most - least + 1);
}

bool one_in(struct dice *dice, int cases)
{
    return below(dice, cases) == 0;
}

/* Fills `order` with a permutation. */
void shuffle(struct dice *dice, int *order, int length)
{
    for (int i = 0; i < length; i++) {
        int other = below(dice, i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

/* Mostly short, and often at a size where a protocol or an algorithm changes, with or without room for a header. */
int draw_bytes(struct dice *dice, int most)
{
    int one = between(dice, 5, 22), other = between(dice, 5, 22), limit = 1 << MIN(one, other), bytes;
    switch (below(dice, 6)) {
    case 0: bytes = below(dice, 9); break;
    case 1: bytes = below(dice, 72); break;
    case 2: bytes = limit + between(dice, -1, 1) * (one_in(dice, 2) ? 1 : 8); break;
    case 3: bytes = abs(limit - 8 * below(dice, 40) + below(dice, 2)); break;
    default: bytes = limit / 2 + below(dice, limit); break;
    }
    return bytes <= most ? bytes : below(dice, most + 1);
}

/* Everything divides 0. */
int draw_divisor(struct dice *dice, int number, int most)
{
    int divisor = between(dice, 1, one_in(dice, 2) ? MIN(most, 12) : most);
    while (number % divisor)
        divisor--;
    return divisor;
}

/* Dice that differ from rank to rank, and not from run to run. */
struct dice own_dice(uint64_t key)
{
    return (struct dice){mix(key, 1000 + world_rank)};
}

/* The caller frees it. */
void *pattern(uint64_t key, size_t bytes)
{
    uint64_t *words = allocate(bytes + 8), word = mix(key, 2);
    for (size_t i = 0; i <= bytes / 8; i++) {
        word = word * 6364136223846793005u + 1442695040888963407u;
        words[i] = word ^ word >> 32;
    }
    return words;
}
