#include "verbs_provider/renumber.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "softnic/device/fork.h"
#include "softnic/device/renumber.h"
#include "softnic/os/at_fork.h"
#include "verbs_provider/context.h"
#include "verbs_provider/ucma/ucma.h"

/* A descriptor has no holder while another thread makes or destroys its context or channel. */
enum {
	HOLDER_WAIT_MS = 1000
};

static void hand_over(int fd, int replacement)
{
	sn_fd_let_go(fd);
	if (dup3(replacement, fd, O_CLOEXEC) < 0)
		close(fd);
}

static int vacate_host_shm_fd(struct sn_device *device, int fd, int replacement)
{
	struct sn_lease *lease = &device->lease;
	unsigned int reserved_fds = sn_stdio_fds_reserve();
	int reopened = sn_fd_keep(sn_host_shm_reopen_locked(fd, lease->qpn_block));
	int err = errno == EMFILE ? EMFILE : EBUSY;

	sn_stdio_fds_release(reserved_fds);
	if (reopened < 0)
		return err;
	lease->fds[SN_FD_HOST_SHM] = reopened;
	hand_over(fd, replacement);
	sn_host_shm_restore_lock(reopened, lease->qpn_block);
	return 0;
}

/* Every lock is held, and @device is paused or NULL. Returns EAGAIN if @fd has no holder. */
static int vacate_locked(struct sn_device *device, int fd, int replacement)
{
	if (sn_fd_first_kept(fd, fd) < 0)
		return 0;
	if (device && fd == device->lease.fds[SN_FD_HOST_SHM])
		return vacate_host_shm_fd(device, fd, replacement);

	struct sn_fd_move move = { .from = fd, .to = sn_fd_keep_copy(fd) };

	if (move.to < 0)
		return errno;
	if (device)
		sn_device_renumber(device, &move);
	sn_contexts_renumber(&move);
	sn_ucma_renumber(&move);
	if (!move.has_holder) {
		sn_close(&move.to);
		return EAGAIN;
	}
	hand_over(fd, replacement);
	return 0;
}

static int try_to_vacate(int fd, int replacement)
{
	for (int lock = 0; lock < SN_PROCESS_LOCKS; lock++)
		sn_process_lock(lock);

	struct sn_device *device = sn_device_current();

	if (device)
		sn_device_pause(device);

	int err = vacate_locked(device, fd, replacement);

	if (device)
		sn_device_resume(device);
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
