/* Starting and stopping a device's background thread. */
#include <config.h> /* With quotes, this would name the header in this folder. */
#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "softnic/device/device.h"
#include "softnic/device/table.h"
#include "softnic/os/scheduling.h"
#include "softnic/os/threads.h"

static unsigned int count_background_threads(void)
{
	sn_device_table_begin_read();

	struct sn_open_devices open = sn_device_table_list();
	unsigned int count = 0;

	for (unsigned int i = 0; i < open.count; i++)
		count += open.items[i]->background_tid != 0;
	sn_device_table_end_read();
	return count;
}

bool sn_progress_has_program_ended(void)
{
	unsigned int count = count_background_threads();

	/*
	 * If a device stopped meanwhile, a program's thread could pass for its background thread.
	 */
	return sn_count_threads_after_main() == (int)count && count == count_background_threads();
}

static struct sn_io *open_io(struct sn_device *device, struct sn_why *why)
{
	enum sn_io_choice choice = device->config->process->settings.io;
	int udp_fd = device->lease.udp_fd, wakeup_fd = device->progress.wakeup_fd;
	struct sn_io *io = SN_HAS_LIBURING && choice != SN_IO_SOCKETS
				   ? sn_io_uring_open(udp_fd, wakeup_fd)
				   : NULL;

	if (io)
		return io;
	if (choice == SN_IO_URING && !SN_HAS_LIBURING) {
		sn_why_set(why, "--io uring: " SN_WITHOUT_LIBURING);
		errno = EOPNOTSUPP;
		return NULL;
	}
	if (choice == SN_IO_URING) {
		sn_why_set(why, "--io uring: this system refuses io_uring, or its kernel is older "
				"than 6.0 (%m); use --io auto or --io sockets");
		return NULL;
	}
	if (choice == SN_IO_AUTO && SN_HAS_LIBURING)
		sn_log_verbose(&device->nic, "io_uring is refused (%m), so plain sockets are used");
	io = sn_io_sockets_open(udp_fd, wakeup_fd);
	if (!io)
		sn_why_set(why, "out of memory");
	return io;
}

struct thread_startup {
	struct sn_device *device;
	struct sn_why *why;
	int err;
	sem_t done;
};

/*
 * This thread makes the I/O back end, since closing an io_uring interrupts each thread that used
 * it.
 */
static void *background_thread_main(void *arg)
{
	struct thread_startup *startup = arg;
	struct sn_device *device = startup->device;
	const struct sn_lease *lease = &device->lease;

	pthread_setname_np(pthread_self(), "softnic");
	sn_thread_ask_for_short_slices();
	device->background_tid = gettid();
	sn_progress_update_priority(true);
	sn_progress_lock(device);
	device->udp.io = open_io(device, startup->why);
	startup->err = device->udp.io ? 0 : errno;
	if (device->udp.io)
		sn_log_verbose(&device->nic, "QP numbers from %#08x, on UDP port %u%s, through %s",
			       lease->qpn_block << SN_QPN_BLOCK_SHIFT, lease->port,
			       lease->port == lease->named_port ? "" : " (4791 is taken)",
			       device->udp.io->name);
	sem_post(&startup->done);
	if (device->udp.io)
		sn_progress_thread_loop(device);
	device->background_tid = 0;
	device->progress.is_paused = true;
	sn_progress_unlock(device);
	return NULL;
}

int sn_progress_start(struct sn_device *device, struct sn_why *why)
{
	struct thread_startup startup = { .device = device, .why = why };
	sigset_t blocked, before;

	sem_init(&startup.done, 0, 0);
	/* The thread gets none of the program's signals, but its faults must reach os/guard.c. */
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);

	int err = pthread_create(&device->progress.thread, NULL, background_thread_main, &startup);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (err) {
		sn_why_set(why, "cannot start the background thread: %s", strerror(err));
		return err;
	}
	TEMP_FAILURE_RETRY(sem_wait(&startup.done));
	if (startup.err)
		pthread_join(device->progress.thread, NULL);
	return startup.err;
}

void sn_progress_stop(struct sn_device *device)
{
	sn_progress_lock(device);
	device->progress.stopping = true;
	sn_progress_wake_thread(&device->progress);
	sn_progress_unlock(device);
	pthread_join(device->progress.thread, NULL);
}
