/*
 * A wrong key. The responder's NIC checks every remote access: the rkey must be of a region in its
 * QP's protection domain, that covers the bytes and allows the operation. Here the target takes its
 * region back, and the writer goes on using the old key.
 *
 * The requester's NIC cannot know, so the post succeeds. The error comes later, and ends the
 * connection. Of a run of failed completions, only the first has the cause.
 *
 * Build: cc -o wrong_key wrong_key.c common.c -libverbs
 * Run:   softnic run -- ./wrong_key [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

enum {
	TEXT_BYTES = 16,
	EVENT_WAIT_MS = 200,
};

static void post_write(struct side *side, uint64_t id, const char *text, uint64_t addr,
		       uint32_t rkey)
{
	char *source = side->buffer + id * TEXT_BYTES;
	struct ibv_sge sge = { (uintptr_t)source, TEXT_BYTES, side->mr->lkey };
	struct ibv_send_wr wr = {
		.wr_id = id,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = { .remote_addr = addr, .rkey = rkey },
	};
	struct ibv_send_wr *refused;

	snprintf(source, TEXT_BYTES, "%s", text);
	printf("Writer: wr_id %" PRIu64 " writes \"%s\" with rkey %#x.\n", id, text, rkey);
	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post a write");
}

/* After a failure only wr_id, status, qp_num and vendor_err mean anything. */
static void expect(struct side *side, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc = await_completion(side->cq, status);

	require(wc.wr_id == id, "another request completed");
	printf("Writer: wr_id %" PRIu64 " ended in \"%s\".\n", id, ibv_wc_status_str(wc.status));
}

/* The target has no request that could fail. It may get an asynchronous event; devices differ. */
static void show_event(struct side *side)
{
	struct ibv_async_event event;

	if (!is_readable(side->context->async_fd, EVENT_WAIT_MS)) {
		puts("Target: this device raised no event.");
		return;
	}
	require(!ibv_get_async_event(side->context, &event), "cannot read the event");
	printf("Target: got the event \"%s\".\n", ibv_event_type_str(event.event_type));
	ibv_ack_async_event(&event); /* or ibv_destroy_qp() would wait for ever */
}

int main(int argc, char **argv)
{
	char memory[TEXT_BYTES] = "";
	uint64_t addr = (uintptr_t)memory;
	struct side writer, target;
	struct ibv_mr *mr;
	uint32_t rkey;

	open_connection(&writer, &target, start_lesson(argc, argv));
	mr = ibv_reg_mr(target.pd, memory, sizeof(memory),
			IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	require(mr, "cannot register memory");
	rkey = mr->rkey;
	post_write(&writer, 1, "welcome", addr, rkey);
	expect(&writer, 1, IBV_WC_SUCCESS);

	require(!ibv_dereg_mr(mr), "cannot deregister memory");
	puts("\nTarget: has deregistered the region.");
	post_write(&writer, 2, "trespass", addr, rkey);
	expect(&writer, 2, IBV_WC_REM_ACCESS_ERR);
	require(state_of(writer.qp) == IBV_QPS_ERR, "the writer's QP has not failed");

	puts("\nThe writer's QP is in ERR, and sends nothing more.");
	post_write(&writer, 3, "hello?", addr, rkey);
	expect(&writer, 3, IBV_WC_WR_FLUSH_ERR);

	show_event(&target);
	require(!strcmp(memory, "welcome"), "a refused WRITE changed the memory");
	printf("Target: its memory still holds \"%s\".\n", memory);

	close_side(&writer);
	close_side(&target);
	return EXIT_SUCCESS;
}
