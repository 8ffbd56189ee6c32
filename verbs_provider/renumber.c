#include "verbs_provider/renumber.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "softnic/device/fork.h"
#include "softnic/device/renumber.h"
#include "softnic/os/at_fork.h"
#include "verbs_provider/context.h"
#include "verbs_provider/ucma/ucma.h"

/* No struct holds a descriptor while another thread is making or destroying its owner. */
enum {
	HOLDER_WAIT_MS = 1000
};

static void give_number_to_program(int fd, int replacement)
{
	sn_fd_let_go(fd);
	if (dup3(replacement, fd, O_CLOEXEC) < 0)
		close(fd);
}

static int vacate_host_shm_fd(struct sn_lease_set *leases, int replacement)
{
	uint32_t qpn_blocks[SN_MAX_DEVICES];
	unsigned int count = sn_lease_set_list_blocks(leases, qpn_blocks);
	unsigned int reserved_fds = sn_stdio_fds_reserve();
	int fd = leases->host_shm_fd;
	int reopened = sn_fd_keep(sn_host_shm_reopen_locked(fd, qpn_blocks, count));
	int err = errno == EMFILE ? EMFILE : EBUSY;

	sn_stdio_fds_release(reserved_fds);
	if (reopened < 0)
		return err;
	leases->host_shm_fd = reopened;
	give_number_to_program(fd, replacement);
	sn_host_shm_restore_locks(reopened, qpn_blocks, count);
	return 0;
}

/* The caller holds every lock, and has paused the @open devices. EAGAIN means @fd has no holder. */
static int vacate_locked(const struct sn_open_devices *open, int fd, int replacement)
{
	if (sn_fd_first_kept(fd, fd) < 0)
		return 0;
	if (open->count && fd == open->items[0]->lease.set->host_shm_fd)
		return vacate_host_shm_fd(open->items[0]->lease.set, replacement);

	struct sn_fd_move move = { .from = fd, .to = sn_fd_keep_copy(fd) };

	if (move.to < 0)
		return errno;
	for (unsigned int i = 0; i < open->count; i++)
		sn_device_renumber(open->items[i], &move);
	sn_contexts_renumber(&move);
	sn_ucma_renumber(&move);
	if (!move.has_holder) {
		sn_close(&move.to);
		return EAGAIN;
	}
	give_number_to_program(fd, replacement);
	return 0;
}

static int try_to_vacate(int fd, int replacement)
{
	for (int lock = 0; lock < SN_PROCESS_LOCKS; lock++)
		sn_process_lock(lock);

	struct sn_open_devices open = sn_device_table_list();

	for (unsigned int i = 0; i < open.count; i++)
		sn_device_pause(open.items[i]);

	int err = vacate_locked(&open, fd, replacement);

	for (unsigned int i = open.count; i-- > 0;)
		sn_device_resume(open.items[i]);
	for (int lock = SN_PROCESS_LOCKS; lock-- > 0;)
		sn_process_unlock(lock);
	return err;
}

static bool caller_holds_a_lock(void)
{
	for (int lock = 0; lock < SN_PROCESS_LOCKS; lock++)
		if (sn_process_lock_is_entered(lock))
			return true;
	return sn_caller_holds_device_lock();
}

int sn_vacate_fd(int fd, int replacement)
{
	struct sn_call_guard guard = sn_call_guard_begin();
	int err = caller_holds_a_lock() ? EBUSY : try_to_vacate(fd, replacement);

	for (int ms = 0; err == EAGAIN && ms < HOLDER_WAIT_MS; ms++) {
		poll(NULL, 0, 1);
		err = try_to_vacate(fd, replacement);
	}
	sn_call_guard_end(guard);
	return err == EAGAIN ? EBUSY : err;
}
