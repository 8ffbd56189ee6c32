/* The faulty program whose packets are the exercise capture. capture.txt has the answers. */
#include "driver.h"

enum {
	SLOTS = 6,
	RECORD_BYTES = 2048,
	LOG_ADDR = 0x100000,	/* The answers are the same in every run, because this is fixed. */
	MAX_PAGE_BYTES = 65536, /* An MR and its memory must start at the same place in a page. */
};

int main(int argc, char **argv)
{
	static _Alignas(MAX_PAGE_BYTES) char log[SLOTS][RECORD_BYTES];
	struct side client, server;
	struct ibv_mr *mr;

	open_connection(&client, &server, driver_start(argc, argv));
	mr = ibv_reg_mr_iova(server.pd, log, sizeof(log), LOG_ADDR,
			     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	require(mr, "cannot register the log");
	/* This is the bug: the client goes on to slot SLOTS before it returns to slot 0. */
	for (int slot = 0; slot <= SLOTS; slot++) {
		struct ibv_send_wr wr = {
			.opcode = IBV_WR_RDMA_WRITE,
			.wr.rdma = { LOG_ADDR + slot * RECORD_BYTES, mr->rkey },
		};

		driver_fill(client.buffer, RECORD_BYTES);
		driver_post_send(&client, wr, RECORD_BYTES);
		await_completion(client.cq, slot < SLOTS ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
	}
	driver_deregister(mr);
	close_side(&client);
	close_side(&server);
	return EXIT_SUCCESS;
}
