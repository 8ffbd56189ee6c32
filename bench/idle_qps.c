/* A library to preload into a stock tool. It creates 16,000 connected QPs that stay idle. */
#include <malloc.h>
#include <stdio.h>

#include "cli/doctor/own_qp.h"

enum {
	IDLE_QPS = 16000
};

static size_t heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

__attribute__((constructor)) static void make_idle_qps(void)
{
	struct own_device device = open_own_device(find_own_device());
	size_t before = heap_bytes();

	for (int i = 0; i < IDLE_QPS; i++)
		connect_own_qp(&device);
	printf("bytes_per_qp %zu\n", (heap_bytes() - before) / IDLE_QPS);
}
