/* The driver of the exercise stream. It owns the memory that the blocks are written to. */
#include "driver.h"
#include "stream.h"

enum {
	/* Both numbers are prime, so that the last batch is a partial one whatever its size. */
	FIRST_BLOCKS = 101,
	SECOND_BLOCKS = 53,
	MAX_SIGNALED_SHARE = 4,
};

static char source[FIRST_BLOCKS][STREAM_BLOCK_BYTES], target[FIRST_BLOCKS][STREAM_BLOCK_BYTES];

static void receive_stream(struct side *writer, struct side *peer, unsigned int blocks)
{
	size_t len_bytes = blocks * sizeof(source[0]);
	struct ibv_mr *source_mr = driver_register(writer, source, len_bytes, 0);
	struct ibv_mr *target_mr =
		driver_register(peer, target, len_bytes, IBV_ACCESS_REMOTE_WRITE);

	driver_fill(source, len_bytes);
	driver_begin_call("stream_write(), for %u blocks", blocks);
	stream_write(writer, &(struct stream){ source_mr, blocks, driver_remote_addr(target),
					       target_mr->rkey });
	DRIVER_EXPECT(driver_counts.sends >= blocks,
		      "the number of requests is %u, not %u; post one WRITE for each block",
		      driver_counts.sends, blocks);
	/* One more is allowed, for a partial batch at the end. */
	DRIVER_EXPECT(driver_counts.signaled_sends <= blocks / MAX_SIGNALED_SHARE + 1,
		      "%u of %u requests were signaled; signal at most a quarter, because one "
		      "completion also stands for all earlier requests",
		      driver_counts.signaled_sends, driver_counts.sends);
	driver_end_call();
	for (unsigned int i = 0; i < blocks; i++)
		DRIVER_EXPECT(!memcmp(source[i], target[i], STREAM_BLOCK_BYTES),
			      "block %u of %u is wrong at the peer; advance both the local and the "
			      "remote address by STREAM_BLOCK_BYTES for each block",
			      i, blocks);
	driver_deregister(source_mr);
	driver_deregister(target_mr);
}

int main(int argc, char **argv)
{
	struct options options = driver_start(argc, argv);
	struct side writer, peer;

	options.queue_depth = STREAM_QUEUE_DEPTH;
	open_connection(&writer, &peer, options);
	driver_watch(&writer);
	receive_stream(&writer, &peer, FIRST_BLOCKS);
	receive_stream(&writer, &peer, SECOND_BLOCKS);
	close_side(&writer);
	close_side(&peer);
	return EXIT_SUCCESS;
}
