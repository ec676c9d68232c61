// An MPI program that checks every byte that it receives: around a ring, in
// collectives, and through a window. Each rank then prints the files that its
// arguments name, which are counters of its own device.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST = 1 << 20, PART = 20000 };

static int rank, ranks, left, right;
static uint8_t *sent, *received;

// pattern differs by place, by sender and by round, so stale or misplaced data shows.
static uint8_t pattern(int place, int from, int round)
{
	return ((uint32_t)place + 977 * from + 7919 * round) * 2654435761u >> 24;
}

static void fill(uint8_t *data, int size, int round)
{
	for (int i = 0; i < size; i++)
		data[i] = pattern(i, rank, round);
}

static void check(const char *what, const uint8_t *data, int size, int from, int round)
{
	for (int i = 0; i < size; i++) {
		if (data[i] != pattern(i, from, round)) {
			printf("rank %d: %s: byte %d of %d from rank %d is wrong\n", rank, what, i, size, from);
			MPI_Abort(MPI_COMM_WORLD, 1);
		}
	}
}

// The sizes reach the inline, copied and rendezvous protocols.
static void ring(void)
{
	static const int sizes[] = {1, 100, 4097, 65536, LARGEST};

	for (int round = 0; round < 10; round++) {
		int size = sizes[round % 5];

		fill(sent, size, round);
		MPI_Sendrecv(sent, size, MPI_BYTE, right, round, received, size, MPI_BYTE, left, round,
			     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		check("ring", received, size, left, round);
	}
}

static void collectives(void)
{
	fill(received, LARGEST, 20);
	MPI_Bcast(received, LARGEST, MPI_BYTE, 1, MPI_COMM_WORLD);
	check("broadcast", received, LARGEST, 1, 20);

	for (int to = 0; to < ranks; to++)
		fill(sent + to * PART, PART, 30 + to);
	MPI_Alltoall(sent, PART, MPI_BYTE, received, PART, MPI_BYTE, MPI_COMM_WORLD);
	for (int from = 0; from < ranks; from++)
		check("all to all", received + from * PART, PART, from, 30 + rank);

	// With the shares of the other ranks taken out, this rank's must remain.
	fill(sent, PART, 40);
	MPI_Allreduce(sent, received, PART, MPI_UINT8_T, MPI_BXOR, MPI_COMM_WORLD);
	for (int other = right; other != rank; other = (other + 1) % ranks) {
		for (int i = 0; i < PART; i++)
			received[i] ^= pattern(i, other, 40);
	}
	check("reduction", received, PART, rank, 40);
}

static void one_sided(void)
{
	struct exposed {
		int64_t sum;
		uint8_t data[PART];
	} *own = calloc(1, sizeof(*own));
	const MPI_Aint data = sizeof(own->sum);
	int64_t share = 1 << rank;
	MPI_Win window;

	MPI_Win_create(own, sizeof(*own), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	fill(sent, PART, 50);
	MPI_Win_fence(0, window);
	MPI_Put(sent, PART, MPI_BYTE, right, data, PART, MPI_BYTE, window);
	MPI_Accumulate(&share, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, MPI_SUM, window);
	MPI_Win_fence(0, window);
	check("put", own->data, PART, left, 50);
	MPI_Get(received, PART, MPI_BYTE, left, data, PART, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	check("get", received, PART, (left + ranks - 1) % ranks, 50);
	if (rank == 0 && own->sum != (1 << ranks) - 1) {
		printf("the accumulated sum is %lld\n", (long long)own->sum);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
	MPI_Win_free(&window);
	free(own);
}

static void print_counter(const char *path)
{
	FILE *file = fopen(path, "r");
	unsigned long long count;

	if (!file || fscanf(file, "%llu", &count) != 1) {
		perror(path);
		MPI_Abort(MPI_COMM_WORLD, 1);
		return;
	}
	printf("rank %d: %s %llu\n", rank, strrchr(path, '/') + 1, count);
	fclose(file);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;
	sent = malloc(LARGEST);
	received = calloc(1, LARGEST);

	ring();
	collectives();
	one_sided();
	printf("rank %d: all data is right\n", rank);
	for (int i = 1; i < argc; i++)
		print_counter(argv[i]);
	MPI_Finalize();
	return 0;
}
