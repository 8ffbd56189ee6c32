/*
 * usage: fabric-nth-call rdm|dgram nth|after VERBS [--doubling] [--may-leak]
 *
 * For N = 1, 2 and so on, set the rule fail,verb=VERBS,nth=N, or after=N-1, and run a child that
 * opens two endpoints of our libfabric provider, moves checked data and closes everything. Any call
 * of the child may report an error, but the child must not crash, hang or leak. The sweep ends at
 * the first N that hits no call, and that child must succeed. Run this under softnic run --check.
 *
 * Each child is one line of the output: N, its outcome and the call that was failed. --doubling is
 * for calls without a fixed number. --may-leak is for calls that destroy objects. Built with
 * -fsanitize=address, each child also checks its heap.
 */
#include <dirent.h>
#include <err.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	MAX_N = 1 << 24,
	HANG_SECONDS = 30,
	SMALL_BYTES = 100,
	LARGE_BYTES = 100000,
	/* A child ends with this status if libfabric has reported an error. */
	STATUS_REPORTED = 10
};

struct side {
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *tx, *rx;
	struct fid_ep *ep;
	fi_addr_t peer;
	unsigned char bytes[LARGE_BYTES];
};

static struct {
	bool is_datagram, fails_later_calls, doubles, may_leak;
	const char *verbs;
} options;

static int count_entries(const char *path)
{
	DIR *dir = opendir(path);
	int count = 0;

	if (!dir)
		err(1, "%s", path);
	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

/* A thread that has been joined may stay in /proc for a moment. The child's alarm ends this wait.
 */
static void await_thread_count(int count)
{
	while (count_entries("/proc/self/task") != count)
		usleep(1000);
}

static int get_info(struct fi_info **info)
{
	struct fi_info *hints = fi_allocinfo();

	hints->fabric_attr->prov_name = strdup("softnic");
	hints->ep_attr->type = options.is_datagram ? FI_EP_DGRAM : FI_EP_RDM;
	hints->caps = options.is_datagram ? FI_MSG : FI_MSG | FI_DIRECTED_RECV;

	int error = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, info);

	fi_freeinfo(hints);
	return error;
}

/* The functions that return a bool return false once libfabric has reported an error. */

static bool open_side(struct side *side, struct fid_fabric *fabric, struct fi_info *info)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_UNSPEC };

	return !fi_domain(fabric, info, &side->domain, NULL) &&
	       !fi_av_open(side->domain, &(struct fi_av_attr){ 0 }, &side->av, NULL) &&
	       !fi_cq_open(side->domain, &cq_attr, &side->tx, NULL) &&
	       !fi_cq_open(side->domain, &cq_attr, &side->rx, NULL) &&
	       !fi_endpoint(side->domain, info, &side->ep, NULL) &&
	       !fi_ep_bind(side->ep, &side->av->fid, 0) &&
	       !fi_ep_bind(side->ep, &side->tx->fid, FI_TRANSMIT) &&
	       !fi_ep_bind(side->ep, &side->rx->fid, FI_RECV) && !fi_enable(side->ep);
}

static void close_object(void *fid)
{
	if (fid && fi_close(fid))
		errx(1, "fi_close has failed");
}

static void close_side(struct side *side)
{
	close_object(side->ep);
	close_object(side->tx);
	close_object(side->rx);
	close_object(side->av);
	close_object(side->domain);
	/* LeakSanitizer would take these pointers for owners. */
	memset(side, 0, sizeof(*side));
}

static bool insert_peer(struct side *side, const struct side *peer)
{
	char name[FI_NAME_MAX];
	size_t len = sizeof(name);

	return !fi_getname(&peer->ep->fid, name, &len) &&
	       fi_av_insert(side->av, name, 1, &side->peer, 0, NULL) == 1;
}

static bool await_completion(struct fid_cq *cq)
{
	struct fi_cq_msg_entry entry;
	struct fi_cq_err_entry error = { 0 };
	ssize_t count = fi_cq_sread(cq, &entry, 1, NULL, -1);

	if (count != 1 && (count != -FI_EAVAIL || fi_cq_readerr(cq, &error, 0) != 1 || !error.err))
		errx(1, "fi_cq_sread returned %zd, and no error entry explains it", count);
	return count == 1;
}

static bool transfer(struct side *from, struct side *to, size_t len_bytes)
{
	for (size_t i = 0; i < len_bytes; i++)
		from->bytes[i] = 1 + (i + len_bytes) % 251;
	memset(to->bytes, 0, len_bytes);
	if (fi_recv(to->ep, to->bytes, len_bytes, NULL, to->peer, NULL) ||
	    fi_send(from->ep, from->bytes, len_bytes, NULL, from->peer, NULL) ||
	    !await_completion(from->tx) || !await_completion(to->rx))
		return false;
	if (memcmp(from->bytes, to->bytes, len_bytes) != 0)
		errx(1, "a message of %zu bytes has arrived with other data", len_bytes);
	return true;
}

static bool use_provider(void)
{
	static struct side a, b;
	struct fi_info *info = NULL;
	struct fid_fabric *fabric = NULL;
	bool has_succeeded = !get_info(&info) && !fi_fabric(info->fabric_attr, &fabric, NULL) &&
			     open_side(&a, fabric, info) && open_side(&b, fabric, info) &&
			     insert_peer(&a, &b) && insert_peer(&b, &a) &&
			     transfer(&a, &b, SMALL_BYTES) &&
			     transfer(&b, &a, options.is_datagram ? SMALL_BYTES + 1 : LARGE_BYTES);

	close_side(&a);
	close_side(&b);
	close_object(fabric);
	fi_freeinfo(info);
	return has_succeeded;
}

static void run_child(void)
{
	int descriptors = count_entries("/proc/self/fd"),
	    threads = count_entries("/proc/self/task");

	alarm(HANG_SECONDS);

	int status = use_provider() ? 0 : STATUS_REPORTED;

	await_thread_count(threads);
	if (options.may_leak)
		_exit(status);
	if (count_entries("/proc/self/fd") != descriptors)
		errx(1, "%d descriptors have leaked", count_entries("/proc/self/fd") - descriptors);
	exit(status);
}

static int wait_for(pid_t pid)
{
	int status;

	if (pid < 0 || waitpid(pid, &status, 0) != pid)
		err(1, "cannot run a child");
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void set_rule(char *rule)
{
	pid_t pid;

	if (posix_spawnp(&pid, "softnic", NULL, NULL, (char *[]){ "softnic", "fault", rule, NULL },
			 environ) ||
	    wait_for(pid))
		errx(1, "softnic fault %s has failed", rule);
}

/* Run a child, and return its status. Its standard error is stored in @log. */
static int run_logged_child(char *log, size_t log_bytes)
{
	int fd = memfd_create("stderr", 0);
	pid_t pid = fork();

	if (!pid) {
		dup2(fd, STDERR_FILENO);
		run_child();
	}

	int status = wait_for(pid);
	ssize_t len_bytes = pread(fd, log, log_bytes - 1, 0);

	if (len_bytes < 0)
		err(1, "cannot read the child's standard error");
	log[len_bytes] = '\0';
	close(fd);
	return status;
}

/* Run the child for @n, and return whether the rule has hit a call. */
static bool fail_nth_call(unsigned int n)
{
	static char log[1 << 16];
	char rule[256];

	snprintf(rule, sizeof(rule), "fail,verb=%s,%s=%u", options.verbs,
		 options.fails_later_calls ? "after" : "nth", n - options.fails_later_calls);
	set_rule(rule);

	int status = run_logged_child(log, sizeof(log));
	const char *line = strstr(log, ": the failure was injected by rule 1 of softnic fault");
	const char *end = line;

	if ((status && (status != STATUS_REPORTED || !line)) || strstr(log, "CHECK FAILED") ||
	    (!options.may_leak && strstr(log, "(objects-left)")))
		errx(1, "with %s the child ended with status %d, and wrote:\n%s", rule, status,
		     log);
	while (line && line > log && line[-1] != '\n')
		line--;
	printf("%u %s %.*s\n", n, status ? "reported" : "succeeded", (int)(end - line), line ?: "");
	fflush(stdout);
	return line;
}

static void parse_options(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: rdm|dgram nth|after VERBS [--doubling] [--may-leak]");
	options.is_datagram = !strcmp(argv[1], "dgram");
	options.fails_later_calls = !strcmp(argv[2], "after");
	options.verbs = argv[3];
	for (int i = 4; i < argc; i++) {
		options.doubles |= !strcmp(argv[i], "--doubling");
		options.may_leak |= !strcmp(argv[i], "--may-leak");
	}
}

int main(int argc, char **argv)
{
	struct fi_param *params;
	int count;

	parse_options(argc, argv);
	/*
	 * libfabric is slow to start, so it does that once. Our provider opens nothing yet, and the
	 * rule keeps the other providers from opening a device that every child would inherit.
	 */
	set_rule("fail,verb=get_device_list");
	if (fi_getparams(&params, &count))
		errx(1, "libfabric does not start");
	fi_freeparams(params);
	for (unsigned int n = 1; fail_nth_call(n); n += options.doubles ? n : 1)
		if (n >= MAX_N)
			errx(1, "the calls do not end");
	set_rule("none");
	return 0;
}
