/* The checks of this machine: its addresses, its rdma-core and its kernel. */
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "cli/doctor/doctor.h"
#include "cli/parts.h"
#include "config.h"
#include "softnic/host/addresses.h"
#include "softnic/host/names.h"
#include "softnic/host/udp_socket.h"

/* gVisor gives this date in every release, and only the later ones have its name. */
static bool check_kernel(void)
{
	struct utsname kernel;

	if (uname(&kernel) || (!strstr(kernel.release, "gvisor") &&
			       strcmp(kernel.version, "#1 SMP Sun Jan 10 15:06:54 PST 2016") != 0))
		return true;
	return sn_doctor_print_check(
		SN_HEALTH_FAIL, "kernel",
		"this is gVisor, which softnic does not support, because it lacks NETLINK_USERSOCK "
		"and ignores socket filters; use a runtime with a Linux kernel, such as runc or a "
		"virtual machine");
}

static bool check_address(const struct sn_settings *settings)
{
	static struct sn_gid_table tables[SN_MAX_DEVICES];
	unsigned int count = sn_settings_device_count(settings);
	struct sn_why why;

	if (!sn_addresses_load(tables, settings, &why) ||
	    !sn_addresses_check_usable(tables, count, &why))
		return sn_doctor_print_check(SN_HEALTH_FAIL, "address", "%s", why.text);
	for (unsigned int i = 0; i < count; i++) {
		struct sn_gid gid = sn_gids_entry(&tables[i], 0);
		char device[32] = "";

		if (count > 1)
			snprintf(device, sizeof(device), SN_DEVICE_PREFIX "%u: ", i);
		sn_doctor_print_check(SN_HEALTH_OK, "address", "%sGID 0 is %s, and the MTU is %u",
				      device, sn_addr_text(&gid.addr).text,
				      tables[i].active_mtu_bytes);
	}
	return true;
}

static bool check_rdma_core(const struct sn_probe_result *result)
{
	if (!result->report.is_listed)
		return sn_doctor_print_check(SN_HEALTH_FAIL, "rdma-core", "%s", result->cause);
	return sn_doctor_print_check(SN_HEALTH_OK, "rdma-core", "%s lists " SN_FIRST_DEVICE_NAME,
				     result->report.libibverbs);
}

static bool check_device(const struct sn_probe_result *result)
{
	if (!result->report.has_written)
		return sn_doctor_print_check(SN_HEALTH_FAIL, "device", "%s", result->cause);
	return sn_doctor_print_check(SN_HEALTH_OK, "device",
				     "an RDMA WRITE of %d KiB arrived intact",
				     SN_PROBE_WRITE_BYTES >> 10);
}

/* Local processes normally use shared memory, so UDP needs a probe run of its own. */
static void check_udp(void)
{
	struct sn_probe_result result = sn_doctor_run_probe("SOFTNIC_LINK", "udp");

	if (result.report.has_written)
		sn_doctor_print_check(SN_HEALTH_OK, "UDP",
				      "the same WRITE arrived with --link udp");
	else
		sn_doctor_print_check(
			SN_HEALTH_WARN, "UDP",
			"only shared memory works, and rdma_cm, multicast and other hosts "
			"need UDP; "
			"let the firewall pass it on lo. With --link udp: %s",
			result.cause);
}

static void check_io_uring(void)
{
	struct sn_probe_result result = sn_doctor_run_probe("SOFTNIC_IO", "uring");

	if (result.report.has_written)
		sn_doctor_print_check(SN_HEALTH_OK, "io_uring", "it is allowed");
	else if (!SN_HAS_LIBURING)
		sn_doctor_print_check(SN_HEALTH_WARN, "io_uring",
				      "plain sockets take its place, because this softnic was "
				      "built without liburing 2.3 or later");
	else
		sn_doctor_print_check(
			SN_HEALTH_WARN, "io_uring",
			"plain sockets take its place; to use io_uring, allow it in the "
			"container's seccomp profile and in kernel.io_uring_disabled. With %s",
			result.cause);
}

static void check_port(unsigned int port)
{
	char text[8];

	snprintf(text, sizeof(text), "%u", port);

	struct sn_probe_result result = sn_doctor_run_probe("SOFTNIC_PORT", text);

	if (result.report.has_written)
		sn_doctor_print_check(SN_HEALTH_OK, "port", "the device can have UDP port %u",
				      port);
	else
		sn_doctor_print_check(SN_HEALTH_WARN, "port",
				      "programs on this host can talk through a private port, but "
				      "--netdev cannot work: %s",
				      result.cause);
}

static void check_buffers(const struct sn_probe_report *report)
{
	int in_kib = report->receive_buffer_bytes >> 10, out_kib = report->send_buffer_bytes >> 10;

	if (sn_min(in_kib, out_kib) >= SN_SOCKET_BUFFER_BYTES >> 10)
		sn_doctor_print_check(SN_HEALTH_OK, "buffers",
				      "%d KiB to receive and %d KiB to send", in_kib, out_kib);
	else
		sn_doctor_print_check(
			SN_HEALTH_WARN, "buffers",
			"%d KiB to receive and %d KiB to send, so UDP is slower and UD bursts "
			"from other hosts may be lost; on the host, run: sudo sysctl -w "
			"net.core.rmem_max=%d net.core.wmem_max=%d",
			in_kib, out_kib, SN_SOCKET_BUFFER_BYTES, SN_SOCKET_BUFFER_BYTES);
}

static void check_gso(const struct sn_probe_report *report)
{
	if (report->has_gso)
		sn_doctor_print_check(SN_HEALTH_OK, "GSO", "the kernel takes packets in batches");
	else
		sn_doctor_print_check(
			SN_HEALTH_WARN, "GSO",
			"the kernel takes packets one by one, so UDP is slower; use Linux 4.18 "
			"or later, outside any sandbox that lacks UDP_SEGMENT");
}

static void check_fabric_provider(void)
{
	const char *missing = sn_cli_missing_fabric_part();

	if (missing)
		sn_doctor_print_check(SN_HEALTH_WARN, "libfabric", "%s", missing);
}

static void check_lab(void)
{
	char cause[SN_LINE_BYTES];

	if (sn_doctor_try_lab(cause))
		sn_doctor_print_check(SN_HEALTH_OK, "lab", "softnic lab can make its hosts");
	else
		sn_doctor_print_check(SN_HEALTH_WARN, "lab", "%s", cause);
}

bool sn_doctor_check_machine(const struct sn_settings *settings)
{
	if (!check_kernel() || !check_address(settings))
		return false;

	struct sn_probe_result result = sn_doctor_run_probe(NULL, NULL);

	/* Every further probe run would fail for the same cause. */
	if (!check_rdma_core(&result) || !check_device(&result))
		return false;
	check_udp();
	check_io_uring();
	check_port(sn_settings_port(settings));
	check_buffers(&result.report);
	check_gso(&result.report);
	check_fabric_provider();
	check_lab();
	return true;
}
