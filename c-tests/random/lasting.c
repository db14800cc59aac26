/* What spans steps, and so checkpoints: persistent requests from the prologue, and a message in flight round the
 * world. */
#include "random.h"

enum { WORDS = 600, PARTITIONS = 3, TAG = 1 << 22 };
enum { RECEIVE, SEND, PARTITIONED_RECEIVE, PARTITIONED_SEND, ALLREDUCE, REQUESTS };

static MPI_Request requests[REQUESTS];
static struct buffer *out, *in[3];

static int next_rank(void)
{
    return (world_rank + 1) % world_size;
}

static int previous_rank(void)
{
    return (world_rank + world_size - 1) % world_size;
}

void make_lasting_requests(void)
{
    const struct basic word = {MPI_UINT64_T, 8};
    out = buffer_of(layout_basic(word), WORDS);
    for (int i = 0; i < LENGTH(in); i++)
        in[i] = buffer_of(layout_basic(word), WORDS);
    MPI_Recv_init(DATA(in[0]), previous_rank(), TAG, MPI_COMM_WORLD, &requests[RECEIVE]);
    MPI_Send_init(DATA(out), next_rank(), TAG, MPI_COMM_WORLD, &requests[SEND]);
    MPI_Precv_init(in[1]->base, PARTITIONS, WORDS / PARTITIONS, word.type, previous_rank(), TAG + 1, MPI_COMM_WORLD,
                   MPI_INFO_NULL, &requests[PARTITIONED_RECEIVE]);
    MPI_Psend_init(out->base, PARTITIONS, WORDS / PARTITIONS, word.type, next_rank(), TAG + 1, MPI_COMM_WORLD,
                   MPI_INFO_NULL, &requests[PARTITIONED_SEND]);
    MPI_Allreduce_init(out->base, in[2]->base, WORDS, word.type, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &requests[ALLREDUCE]);
}

void use_lasting_requests(struct dice *dice)
{
    uint64_t key = roll(dice), sum[WORDS] = {0};
    doing("starting the prologue's persistent requests");
    for (int rank = 0; rank < world_size; rank++) {
        uint64_t *words = pattern(mix(key, rank), sizeof sum);
        for (int i = 0; i < WORDS; i++)
            sum[i] += words[i];
        free(words);
    }
    buffer_fill(out, BOTH, mix(key, world_rank), WORDS);
    buffer_fill(in[0], EXPECTED, mix(key, previous_rank()), WORDS);
    buffer_fill(in[1], EXPECTED, mix(key, previous_rank()), WORDS);
    buffer_write(in[2], EXPECTED, sum, WORDS);
    MPI_Startall(REQUESTS, requests);
    MPI_Pready_range(0, PARTITIONS - 1, requests[PARTITIONED_SEND]);
    MPI_Status statuses[REQUESTS];
    MPI_Waitall(REQUESTS, requests, statuses);
    EXPECT(statuses[RECEIVE].MPI_SOURCE, previous_rank(), "the prologue's persistent receive");
    buffer_check(in[0], "the prologue's persistent receive");
    buffer_check(in[1], "the prologue's partitioned receive");
    buffer_check(in[2], "the prologue's persistent allreduce");
}

void free_lasting_requests(void)
{
    for (int i = 0; i < REQUESTS; i++)
        MPI_Request_free(&requests[i]);
    for (int i = 0; i < LENGTH(in); i++)
        buffer_free(in[i]);
    buffer_free(out);
}

static uint64_t key_of(int step, int sender)
{
    return mix(mix(~options.seed, step), sender);
}

static int bytes_of(uint64_t key)
{
    return draw_bytes(&(struct dice){key}, 200000);
}

void send_to_step(int step)
{
    uint64_t key = key_of(step, world_rank);
    struct task *task = task_new("buffered send to the next step");
    task->out = buffer_to_send(key, (struct basic){MPI_BYTE, 1}, bytes_of(key));
    MPI_Bsend(DATA(task->out), next_rank(), TAG + 2, MPI_COMM_WORLD);
    task_end(task, NULL);
}

void receive_from_last_step(void)
{
    uint64_t key = key_of(actor.step, previous_rank());
    struct task *task = task_new("receive from the last step");
    MPI_Status status;
    task->in = buffer_to_receive(key, (struct basic){MPI_BYTE, 1}, bytes_of(key));
    task_expect(task, previous_rank(), TAG + 2, bytes_of(key));
    MPI_Recv(DATA(task->in), previous_rank(), MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    task_end(task, &status);
}
