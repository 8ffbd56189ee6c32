/*
 * Passive endpoints: how long their requests last, and what each end does with a wrong message on
 * the TCP connection that carries a request. a connects, and b listens.
 */
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/fabric/connection.h"

/* Return a TCP socket that has sent the first @len bytes of @message to the passive endpoint. */
static int send_raw(const void *message, size_t len)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	ok(connect(fd, &server.any, sizeof(server.v4)));
	assert_int_equal(write(fd, message, len), len);
	return fd;
}

/* Serve the passive endpoint until @fd is readable, and check that it reports nothing. */
static void serve_until_readable(int fd)
{
	for (int ms = 0; ms < TIMEOUT_MS && !poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0); ms++)
		assert_int_equal(wait_for_event(b_eq, 1), -FI_EAGAIN);
}

static void expect_closed(int fd)
{
	char byte;

	serve_until_readable(fd);

	ssize_t len = recv(fd, &byte, 1, MSG_DONTWAIT);

	assert_true(!len || (len < 0 && errno == ECONNRESET));
	close(fd);
}

static const struct sf_cm_message raw_request = { .magic = { 'S', 'F', 'C', 'M' },
						  .version = SF_PROTOCOL_VERSION,
						  .sender.qpn = 1,
						  .data_bytes = 3 };

static void closing_a_passive_endpoint_refuses_unread_requests(void **state)
{
	open_client_and_server();

	int partial = send_raw(&raw_request, 10);

	start_connecting(0);
	wait_on_descriptor(&b, b_eq);
	close_object(&pep);
	expect_failure(FI_ECONNREFUSED, "rejected");
	expect_closed(partial);
}

static void a_request_outlives_its_passive_endpoint_until_the_fabric_closes(void **state)
{
	open_client_and_server();
	start_connecting(0);
	expect_event(b_eq, FI_CONNREQ, pep);
	close_object(&pep);
	accept_request(0);
	expect_event(a_eq, FI_CONNECTED, a.ep);
	close_object(&a.ep);
	close_object(&b.ep);

	/* A server can listen again at once on a port that has had connections. */
	start_listening();
	start_connecting(0);
	expect_event(b_eq, FI_CONNREQ, pep);
	fi_freeinfo(event->info);
	close_object(&pep);
	close_with_eq(&b, &b_eq);
	expect_failure(FI_ECONNREFUSED, "rejected");
}

static void a_forked_child_neither_ends_nor_prolongs_listening(void **state)
{
	int status = -1;

	open_client_and_server();

	pid_t pid = fork();

	if (!pid)
		_exit(fi_close(&pep->fid) != 0);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	ok(status);
	read_rejection(0, &(struct fi_eq_err_entry){ 0 });

	pid = fork();
	if (!pid)
		_exit(poll(NULL, 0, TIMEOUT_MS));
	assert_true(pid > 0);
	close_object(&pep);
	start_connecting(0);
	expect_failure(FI_ECONNREFUSED, "nothing listens");
	ok(kill(pid, SIGKILL));
	assert_int_equal(waitpid(pid, NULL, 0), pid);
}

static void a_stale_handle_is_refused(void **state)
{
	struct fid_ep *ep;

	open_client_and_server();
	start_connecting(0);
	expect_event(b_eq, FI_CONNREQ, pep);

	struct fi_info *info = event->info;

	b.ep = open_endpoint(&b, info, b_eq);
	assert_int_equal(fi_endpoint(b.domain, info, &ep, NULL), -FI_EINVAL);
	assert_int_equal(fi_reject(pep, info->handle, NULL, 0), -FI_EINVAL);
	assert_int_equal(fi_reject(pep, &pep->fid, NULL, 0), -FI_EINVAL);
	fi_freeinfo(info);
	close_object(&b.ep);
	expect_failure(FI_ECONNREFUSED, "rejected");
}

static void a_listener_drops_what_is_no_request(void **state)
{
	struct sf_cm_message bad[] = { raw_request, raw_request, raw_request, raw_request };

	open_client_and_server();
	bad[0].magic[0] = 'X';
	bad[1].kind = SF_CM_ACCEPT;
	bad[2].data_bytes = DATA_BYTES + 1;
	bad[3].sender.qpn = 0;
	for (size_t i = 0; i < COUNT(bad); i++)
		expect_closed(send_raw(&bad[i], sizeof(bad[i])));
	expect_closed(send_raw(a.bytes, 5000));
	close(send_raw(&raw_request, 10));
	connect_sides();
}

static void a_partial_request_delays_no_other(void **state)
{
	size_t rest = sizeof(raw_request) - 3;

	open_client_and_server();

	int fd = send_raw(&raw_request, 3);

	connect_sides();
	assert_int_equal(write(fd, (const char *)&raw_request + 3, rest), rest);
	assert_int_equal(expect_event(b_eq, FI_CONNREQ, pep), raw_request.data_bytes);
	reject_request(0);
	close(fd);
}

static void a_listener_tells_another_version_its_own(void **state)
{
	struct sf_cm_message message = raw_request;

	open_client_and_server();
	message.version++;

	int fd = send_raw(&message, 8);

	serve_until_readable(fd);
	assert_int_equal(recv(fd, &message, sizeof(message), MSG_DONTWAIT), sizeof(message));
	assert_int_equal(message.kind, SF_CM_REJECT);
	assert_int_equal(message.version, SF_PROTOCOL_VERSION);
	expect_closed(fd);
}

/* Answer the request of a.ep from @listener with @len bytes of @answer, and end the stream. */
static void answer_raw(int listener, const void *answer, size_t len)
{
	struct sf_cm_message request;

	start_connecting(0);

	int fd = accept(listener, NULL, NULL);

	assert_int_equal(recv(fd, &request, sizeof(request), MSG_WAITALL), sizeof(request));
	assert_int_equal(write(fd, answer, len), len);
	close(fd);
}

static void a_client_explains_a_bad_answer(void **state)
{
	struct sf_cm_message answer = raw_request;
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	open_queues(&a, &a_eq);
	ok(bind(listener, &server.any, sizeof(server.v4)));
	ok(listen(listener, 1));
	ok(getsockname(listener, &server.any, &(socklen_t){ sizeof(server) }));
	answer.kind = SF_CM_ACCEPT;
	answer_raw(listener, &answer, 20);
	expect_failure(FI_ECONNREFUSED, "rejected");
	answer_raw(listener, a.bytes, 20);
	expect_failure(FI_EIO, "breaks the protocol");
	answer.version++;
	answer_raw(listener, &answer, 8);
	expect_failure(FI_ENOPROTOOPT, "another version");
	close(listener);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		connected_test(closing_a_passive_endpoint_refuses_unread_requests),
		connected_test(a_request_outlives_its_passive_endpoint_until_the_fabric_closes),
		connected_test(a_forked_child_neither_ends_nor_prolongs_listening),
		connected_test(a_stale_handle_is_refused),
		connected_test(a_listener_drops_what_is_no_request),
		connected_test(a_partial_request_delays_no_other),
		connected_test(a_listener_tells_another_version_its_own),
		connected_test(a_client_explains_a_bad_answer),
	};

	return connected_run(tests, COUNT(tests), argv + 1);
}
