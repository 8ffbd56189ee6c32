/*
 * address-bugs CASE: programs that address their peer in a way that works on one kind of port only.
 * Each connects two RC QPs and sends one message. It prints "ok", or how it failed. With a second
 * argument, the program runs that shell command just before it sets its first path. The case
 * absent-ah only creates an AH, and path-for-ud treats UD QPs as if they were RC.
 */
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/harness/verbs/cq.h"
#include "tests/harness/verbs/fail.h"
#include "tests/harness/verbs/qp.h"

enum {
	ACK_TIMEOUT = 14,
	ABSENT_HOST = 99
};

static struct ibv_context *context;
static struct ibv_port_attr port;
static const char *command_before_path;

static _Noreturn void end_with(const char *outcome)
{
	puts(outcome);
	exit(0);
}

/* Return the path from the first GID that @is_wanted accepts to itself, with the port's LID. */
static struct ibv_ah_attr path_by(bool (*is_wanted)(const struct ibv_gid_entry *entry))
{
	struct ibv_gid_entry entry;

	for (int i = 0; i < port.gid_tbl_len; i++)
		if (!ibv_query_gid_ex(context, DEVICE_PORT, i, &entry, 0) && is_wanted(&entry))
			return path_to_gid(i, entry.gid, port.lid);
	end_with("no GID");
}

static bool is_any(const struct ibv_gid_entry *entry)
{
	return entry->gid.global.interface_id;
}

static bool is_ipv4(const struct ibv_gid_entry *entry)
{
	return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)&entry->gid);
}

static bool is_ipv4_v2(const struct ibv_gid_entry *entry)
{
	return is_ipv4(entry) && entry->gid_type == IBV_GID_TYPE_ROCE_V2;
}

static bool is_routable_or_v1(const struct ibv_gid_entry *entry)
{
	return !IN6_IS_ADDR_LINKLOCAL((const struct in6_addr *)&entry->gid) ||
	       entry->gid_type == IBV_GID_TYPE_ROCE_V1;
}

static struct ibv_ah_attr path_to_absent_host(void)
{
	struct ibv_ah_attr path = path_by(is_ipv4_v2);

	path.grh.dgid.raw[15] = ABSENT_HOST;
	return path;
}

static struct ibv_ah_attr choose_path(const char *bug, bool is_sender)
{
	struct ibv_ah_attr path = path_by(is_any);

	if (!strcmp(bug, "lid-zero"))
		path.dlid = 0;
	else if (!strcmp(bug, "fixed-lid"))
		path.dlid = 1;
	else if (!strcmp(bug, "roce-gids-only"))
		path = path_by(is_routable_or_v1);
	else if (!strcmp(bug, "no-grh"))
		path.is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET;
	else if (!strcmp(bug, "first-ipv4-gid"))
		path = path_by(is_sender ? is_ipv4_v2 : is_ipv4);
	else if (!strcmp(bug, "absent-peer") || !strcmp(bug, "path-for-ud"))
		path = path_to_absent_host();
	else if (strcmp(bug, "first-pkey") != 0)
		test_fail("there is no case %s", bug);
	return path;
}

static void run_command_once(void)
{
	/* NOLINTNEXTLINE(cert-env33-c): the test gives the command. */
	if (command_before_path && system(command_before_path))
		test_fail("%s has failed", command_before_path);
	command_before_path = NULL;
}

static _Noreturn void create_ah_to_absent_host(struct ibv_pd *pd)
{
	struct ibv_ah_attr path = path_to_absent_host();

	run_command_once();
	end_with(ibv_create_ah(pd, &path) ? "ok" : strerror(errno));
}

static void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer, struct ibv_ah_attr path)
{
	struct ibv_qp_attr attr = qp_default_attr();

	attr.ah_attr = path;
	attr.path_mtu = IBV_MTU_1024;
	attr.dest_qp_num = peer->qp_num;
	attr.timeout = ACK_TIMEOUT;
	attr.retry_cnt = 0;
	qp_move_to(qp, IBV_QPS_INIT, attr);
	attr.qp_state = IBV_QPS_RTR;
	run_command_once();

	int err = ibv_modify_qp(qp, &attr,
				IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					IBV_QP_MIN_RNR_TIMER);

	if (err)
		end_with(strerror(err));
	qp_move_to(qp, IBV_QPS_RTS, attr);
}

int main(int argc, char **argv)
{
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED },
			   *bad_send;
	struct ibv_recv_wr receive = { 0 }, *bad_receive;

	if (argc != 2 && argc != 3)
		test_fail("usage: address-bugs CASE [COMMAND]");
	command_before_path = argv[2];
	context = open_device(NULL);
	must_succeed("ibv_query_port", ibv_query_port(context, DEVICE_PORT, &port));

	struct ibv_pd *pd = ibv_alloc_pd(context);

	if (!strcmp(argv[1], "absent-ah"))
		create_ah_to_absent_host(pd);

	struct qp_config config = { .type = !strcmp(argv[1], "path-for-ud") ? IBV_QPT_UD
									    : IBV_QPT_RC,
				    .send_cq = ibv_create_cq(context, 1, NULL, NULL, 0),
				    .recv_cq = ibv_create_cq(context, 1, NULL, NULL, 0),
				    .depth = 1 };
	struct ibv_qp *sender = qp_try_create(pd, &config), *receiver = qp_try_create(pd, &config);

	if (!sender || !receiver)
		test_fail("ibv_create_qp: %s", strerror(errno));
	connect_qp(sender, receiver, choose_path(argv[1], true));
	connect_qp(receiver, sender, choose_path(argv[1], false));
	must_succeed("ibv_post_recv", ibv_post_recv(receiver, &receive, &bad_receive));
	must_succeed("ibv_post_send", ibv_post_send(sender, &send, &bad_send));

	struct ibv_wc wc = cq_await(config.send_cq,
				    (struct cq_wait){ .mode = CQ_YIELD, .awaited = "the SEND" });

	end_with(wc.status ? ibv_wc_status_str(wc.status) : "ok");
}
