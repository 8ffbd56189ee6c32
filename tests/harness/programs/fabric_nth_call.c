/*
 * usage: fabric-nth-call rdm|msg|dgram nth|after VERBS [--doubling] [--may-leak]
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
	struct fid_eq *eq;
	struct fid_cq *tx, *rx;
	struct fid_ep *ep;
	fi_addr_t peer;
	unsigned char bytes[LARGE_BYTES];
};

static struct {
	enum fi_ep_type type;
	bool fails_later_calls, doubles, may_leak;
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
	hints->ep_attr->type = options.type;
	hints->addr_format = options.type == FI_EP_MSG ? FI_SOCKADDR_IN : FI_FORMAT_UNSPEC;
	hints->caps = options.type == FI_EP_RDM ? FI_MSG | FI_DIRECTED_RECV : FI_MSG;

	const char *node = options.type == FI_EP_MSG ? "127.0.0.1" : NULL;
	int error = fi_getinfo(FI_VERSION(1, 17), node, NULL, node ? FI_SOURCE : 0, hints, info);

	fi_freeinfo(hints);
	return error;
}

/* The functions that return a bool return false once libfabric has reported an error. */

static bool open_side(struct side *side, struct fid_fabric *fabric, struct fi_info *info)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_UNSPEC };
	bool is_msg = options.type == FI_EP_MSG;

	return !fi_domain(fabric, info, &side->domain, NULL) &&
	       (is_msg || !fi_av_open(side->domain, &(struct fi_av_attr){ 0 }, &side->av, NULL)) &&
	       !fi_cq_open(side->domain, &cq_attr, &side->tx, NULL) &&
	       !fi_cq_open(side->domain, &cq_attr, &side->rx, NULL) &&
	       !fi_endpoint(side->domain, info, &side->ep, NULL) &&
	       !fi_ep_bind(side->ep, is_msg ? &side->eq->fid : &side->av->fid, 0) &&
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
	close_object(side->eq);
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

/* The info of an FI_CONNREQ is stored in @info. */
static bool await_event(struct side *side, uint32_t wanted, struct fi_info **info)
{
	struct fi_eq_cm_entry entry;
	struct fi_eq_err_entry error = { 0 };
	uint32_t event;
	ssize_t len_bytes = fi_eq_sread(side->eq, &event, &entry, sizeof(entry), -1, 0);

	if (len_bytes < 0 &&
	    (len_bytes != -FI_EAVAIL || fi_eq_readerr(side->eq, &error, 0) < 0 || !error.err))
		errx(1, "fi_eq_sread returned %zd, and no error entry explains it", len_bytes);
	if (len_bytes < 0)
		return false;
	if (event != wanted)
		errx(1, "the event is %u, not %u", event, wanted);
	if (info)
		*info = entry.info;
	return true;
}

static bool connect_sides(struct side *a, struct side *b, struct fid_fabric *fabric,
			  struct fi_info *info)
{
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fi_info *request = NULL;
	struct fid_pep *listener = NULL;
	char name[FI_NAME_MAX];
	size_t len = sizeof(name);
	bool is_connected = !fi_eq_open(fabric, &eq_attr, &a->eq, NULL) &&
			    !fi_eq_open(fabric, &eq_attr, &b->eq, NULL) &&
			    !fi_passive_ep(fabric, info, &listener, NULL) &&
			    !fi_pep_bind(listener, &b->eq->fid, 0) && !fi_listen(listener) &&
			    !fi_getname(&listener->fid, name, &len) && open_side(a, fabric, info) &&
			    !fi_connect(a->ep, name, NULL, 0) &&
			    await_event(b, FI_CONNREQ, &request) && open_side(b, fabric, request) &&
			    !fi_accept(b->ep, NULL, 0) && await_event(a, FI_CONNECTED, NULL) &&
			    await_event(b, FI_CONNECTED, NULL);

	fi_freeinfo(request);
	close_object(listener);
	return is_connected;
}

static bool open_sides(struct side *a, struct side *b, struct fid_fabric *fabric,
		       struct fi_info *info)
{
	if (options.type == FI_EP_MSG)
		return connect_sides(a, b, fabric, info);
	return open_side(a, fabric, info) && open_side(b, fabric, info) && insert_peer(a, b) &&
	       insert_peer(b, a);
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
	bool has_succeeded =
		!get_info(&info) && !fi_fabric(info->fabric_attr, &fabric, NULL) &&
		open_sides(&a, &b, fabric, info) && transfer(&a, &b, SMALL_BYTES) &&
		transfer(&b, &a, options.type == FI_EP_DGRAM ? SMALL_BYTES + 1 : LARGE_BYTES);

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
		errx(2, "usage: rdm|msg|dgram nth|after VERBS [--doubling] [--may-leak]");
	options.type = !strcmp(argv[1], "dgram") ? FI_EP_DGRAM
		       : !strcmp(argv[1], "msg") ? FI_EP_MSG
						 : FI_EP_RDM;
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
