/*
 * The driver of the exercise lock. It plays the server and a rival client. The rival acts between
 * the student's requests, so it can change the word directly.
 */
#include "driver.h"
#include "lock.h"

enum {
	ROUNDS = 12,
	MAX_REQUESTS = 100,
};

static const uint64_t rival_id = UINT64_C(7) << 32; /* A 32-bit variable takes this for free. */
static _Alignas(8) _Atomic uint64_t word;
static unsigned int rival_requests; /* for how many more requests the rival keeps the lock */
static bool rival_holds;
static bool was_read_as_free, rival_has_overtaken; /* in this call of lock_acquire() */

static void expect_rival_undisturbed(void)
{
	require(!rival_holds || word == rival_id,
		"the word was changed while another client held the lock; compare_add is the value "
		"that the word must have, and swap is its new value");
}

static void give_lock_to_rival(unsigned int requests)
{
	rival_holds = true;
	rival_requests = requests;
	word = rival_id;
}

static void play_rival(const struct ibv_send_wr *wr)
{
	expect_rival_undisturbed();
	DRIVER_EXPECT(driver_counts.sends < MAX_REQUESTS,
		      "the function still tries after %d requests; a compare-and-swap returns the "
		      "word's old value, so it has swapped if that equals compare_add",
		      MAX_REQUESTS);
	if (rival_holds && !rival_requests--) {
		rival_holds = false;
		word = LOCK_FREE;
	}
	/* A READ that finds the lock free does not reserve it, so the rival gets in first, once. */
	if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP && was_read_as_free && !rival_has_overtaken) {
		rival_has_overtaken = true;
		give_lock_to_rival(1);
	}
	was_read_as_free = wr->opcode == IBV_WR_RDMA_READ && word == LOCK_FREE;
}

static void acquire_and_release(struct side *client, const struct lock *lock, int round)
{
	was_read_as_free = rival_has_overtaken = false;
	if (round % 3 != 1)
		give_lock_to_rival(driver_random(1, 4));
	driver_begin_call("lock_acquire(), in round %d", round);
	lock_acquire(client, lock);
	expect_rival_undisturbed();
	require(!rival_holds,
		"the function returned while another client held the lock; a compare-and-swap "
		"completes successfully even if it swaps nothing, so test all 64 bits of its "
		"result");
	require(word == lock->id, "the word does not hold lock->id; compare_add is the value that "
				  "the word must have, and swap is its new value");
	driver_end_call();

	driver_begin_call("lock_release(), in round %d", round);
	require(lock_release(client, lock), "the function returned false, but it held the lock");
	require(word == LOCK_FREE,
		"the word is not LOCK_FREE, so no other client can get the lock");
	driver_end_call();
}

static void release_rivals_lock(struct side *client, const struct lock *lock)
{
	bool was_released;

	give_lock_to_rival(MAX_REQUESTS);
	driver_begin_call("lock_release(), while another client held the lock");
	was_released = lock_release(client, lock);
	expect_rival_undisturbed();
	require(!was_released, "the function must return false if the word did not hold lock->id");
	driver_end_call();
}

int main(int argc, char **argv)
{
	struct side client, server;
	struct ibv_mr *mr;
	struct lock lock;

	open_connection(&client, &server, driver_start(argc, argv));
	/* The MR allows a WRITE, so that the check of the packets can explain that mistake. */
	mr = driver_register(&server, (void *)&word, sizeof(word),
			     IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_REMOTE_READ |
				     IBV_ACCESS_REMOTE_WRITE);
	lock = (struct lock){ driver_remote_addr((void *)&word), mr->rkey,
			      driver_random(1, 0xffffff) };
	driver_watch(&client);
	driver_before_send = play_rival;
	for (int round = 1; round <= ROUNDS; round++)
		acquire_and_release(&client, &lock, round);
	release_rivals_lock(&client, &lock);
	driver_deregister(mr);
	close_side(&client);
	close_side(&server);
	return EXIT_SUCCESS;
}
