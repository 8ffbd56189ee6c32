ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -DSN_PKGLIBDIR='"$(pkglibdir)"' \
	$(IBVERBS_CFLAGS) $(RDMACM_CFLAGS) $(ISAL_CFLAGS) $(PCAP_CFLAGS) \
	$(URING_CFLAGS) $(NL_CFLAGS) $(JANSSON_CFLAGS) $(ZSTD_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(CHECK_CFLAGS)

# The build tree has the layout of an installation: bin/softnic, and the rest in lib/softnic.
bin_PROGRAMS = bin/softnic
privateexecdir = $(pkglibdir)
privateexec_PROGRAMS = lib/softnic/softnic-daemon lib/softnic/softnic-sysfs
pkglib_LTLIBRARIES = libsoftnic-preload.la libsoftnic-verbs.la
noinst_LTLIBRARIES = libwire.la libnic.la libhost.la libdaemon.la libreport.la

AM_LDFLAGS = -fno-lto
DATA_PATH_CFLAGS = $(AM_CFLAGS) $(SPEED_CFLAGS)

libwire_la_CFLAGS = $(DATA_PATH_CFLAGS)
libwire_la_LIBADD = $(ISAL_LIBS) $(PCAP_LIBS)
libwire_la_SOURCES = \
	wire/base.h \
	wire/batch.c wire/burst.c wire/batch.h wire/burst.h \
	wire/bytes.h \
	wire/cm.c wire/cm.h \
	wire/encap.c wire/encap.h \
	wire/frame.c wire/frame.h \
	wire/icrc.c wire/icrc.h \
	wire/ip.c wire/ip.h \
	wire/opcode.c wire/opcode.h \
	wire/packet.c wire/packet.h \
	wire/pause.c wire/pause.h \
	wire/pcap_file.c wire/pcap_file.h \
	wire/pcap_record.c wire/pcap_record.h \
	wire/rxe_flush.h \
	wire/srd.h

# The part of the NIC that does no I/O.
libnic_la_CFLAGS = $(DATA_PATH_CFLAGS)
libnic_la_SOURCES = \
	softnic/core/cm/address.c softnic/core/cm/address.h \
	softnic/core/cm/bind.c \
	softnic/core/cm/cm.h \
	softnic/core/cm/exchange.c softnic/core/cm/exchange.h \
	softnic/core/cm/id.c softnic/core/cm/id.h \
	softnic/core/cm/qp_attr.c \
	softnic/core/cm/receive.c \
	softnic/core/cm/registry.c softnic/core/cm/registry.h \
	softnic/core/cm/removal.c \
	softnic/core/cm/resolve.c \
	softnic/core/check_ops.h \
	softnic/core/counters.h \
	softnic/core/efa/completer.c \
	softnic/core/efa/diagnosis.c softnic/core/efa/diagnosis.h \
	softnic/core/efa/flows.c softnic/core/efa/flows.h \
	softnic/core/efa/ops.c \
	softnic/core/efa/path.h \
	softnic/core/efa/requester.c \
	softnic/core/efa/requests.c \
	softnic/core/efa/responder.c \
	softnic/core/efa/retry.c \
	softnic/core/efa/rules.c softnic/core/efa/rules.h \
	softnic/core/efa/srd.h \
	softnic/core/gids.c softnic/core/gids.h \
	softnic/core/loss.h softnic/core/network.h \
	softnic/core/newer_verbs.h \
	softnic/core/fault_hints.c \
	softnic/core/nic.c softnic/core/nic.h \
	softnic/core/objects/ah.c softnic/core/objects/ah.h \
	softnic/core/objects/completion.c softnic/core/objects/completion.h \
	softnic/core/objects/totals.c softnic/core/objects/totals.h \
	softnic/core/objects/cq.c softnic/core/objects/cq.h \
	softnic/core/objects/drain.c softnic/core/objects/drain.h \
	softnic/core/objects/event_ops.h \
	softnic/core/objects/full_queue.c softnic/core/objects/full_queue.h \
	softnic/core/objects/hints.h \
	softnic/core/objects/injection.c softnic/core/objects/injection.h \
	softnic/core/objects/memory.c softnic/core/objects/memory.h \
	softnic/core/objects/memlock.c softnic/core/objects/memlock.h \
	softnic/core/objects/mr.c softnic/core/objects/mr.h \
	softnic/core/objects/mr_rules.c softnic/core/objects/mr_rules.h \
	softnic/core/objects/multicast.c softnic/core/objects/multicast.h \
	softnic/core/objects/mw.c softnic/core/objects/mw.h \
	softnic/core/objects/names.c softnic/core/objects/names.h \
	softnic/core/objects/operation.c softnic/core/objects/operation.h \
	softnic/core/objects/paging.c softnic/core/objects/paging.h \
	softnic/core/objects/payload.c softnic/core/objects/payload.h \
	softnic/core/objects/pd.c softnic/core/objects/pd.h \
	softnic/core/objects/post_mlx5.c softnic/core/objects/post_mlx5.h \
	softnic/core/objects/post_recv.c \
	softnic/core/objects/post_send.c \
	softnic/core/objects/qp.c softnic/core/objects/qp.h \
	softnic/core/objects/qp_modify.c \
	softnic/core/objects/route.c softnic/core/objects/route.h \
	softnic/core/objects/sizes.c softnic/core/objects/sizes.h \
	softnic/core/objects/srq.c softnic/core/objects/srq.h \
	softnic/core/objects/transport.h \
	softnic/core/objects/wq.c softnic/core/objects/wq.h \
	softnic/core/port/congestion.c softnic/core/port/congestion.h \
	softnic/core/port/dcqcn.c softnic/core/port/dcqcn.h \
	softnic/core/port/ecn.c softnic/core/port/ecn.h softnic/core/port/ecn_state.h \
	softnic/core/port/pacing.c softnic/core/port/pacing.h \
	softnic/core/port/filter.c softnic/core/port/filter.h \
	softnic/core/port/link.h \
	softnic/core/port/liveness.c softnic/core/port/liveness.h \
	softnic/core/port/nak_reasons.c softnic/core/port/nak_reasons.h \
	softnic/core/port/peer.c softnic/core/port/peer.h \
	softnic/core/port/pending_acks.c softnic/core/port/pending_acks.h \
	softnic/core/port/port.c softnic/core/port/port.h \
	softnic/core/port/schedule.c softnic/core/port/schedule.h \
	softnic/core/profile.c softnic/core/profile.h \
	softnic/core/qpn.h \
	softnic/core/rule_list.h \
	softnic/core/rc/completer.c softnic/core/rc/completer.h \
	softnic/core/rc/datagram.c softnic/core/rc/datagram.h \
	softnic/core/rc/diagnosis.c softnic/core/rc/diagnosis.h \
	softnic/core/rc/ops.c \
	softnic/core/rc/requester.c softnic/core/rc/requester.h \
	softnic/core/rc/rd_atomic.c softnic/core/rc/rd_atomic.h \
	softnic/core/rc/rejection.c softnic/core/rc/rejection.h \
	softnic/core/rc/request_checks.c softnic/core/rc/request_checks.h \
	softnic/core/rc/responder.c softnic/core/rc/responder.h \
	softnic/core/rc/responses.c softnic/core/rc/responses.h \
	softnic/core/rc/retry.c softnic/core/rc/retry.h \
	softnic/core/rc/state.h \
	softnic/core/snapshot.c softnic/core/snapshot.h \
	softnic/core/transports.c \
	softnic/util/log.c softnic/util/log.h \
	softnic/os/owner.c softnic/os/owner.h \
	softnic/link/shm/ring.c softnic/link/shm/ring.h \
	softnic/util/addr_key.h \
	softnic/util/addr_map.c softnic/util/addr_map.h \
	softnic/util/dma.h \
	softnic/util/list.h \
	softnic/util/map.c softnic/util/map.h \
	softnic/util/random.h \
	softnic/util/timers.c softnic/util/timers.h \
	softnic/util/util.h \
	softnic/util/dma_copy.c softnic/util/dma_copy.h

libreport_la_SOURCES = softnic/os/report.c softnic/os/report.h softnic/os/write_signals.h

MODULE_LDFLAGS = -module -avoid-version -Wl,-z,defs -Wl,-z,nodelete

libsoftnic_verbs_la_CFLAGS = $(DATA_PATH_CFLAGS)
libsoftnic_verbs_la_LDFLAGS = $(MODULE_LDFLAGS)
libsoftnic_verbs_la_LIBADD = libnic.la libwire.la libhost.la libdaemon.la libreport.la \
	$(URING_LIBS)
libsoftnic_verbs_la_SOURCES = \
	verbs_provider/absent.c \
	verbs_provider/call_check.c verbs_provider/call_check.h \
	verbs_provider/caller.c verbs_provider/caller.h \
	verbs_provider/channel.c verbs_provider/channel.h \
	verbs_provider/command_fds.c verbs_provider/command_fds.h \
	verbs_provider/context.c verbs_provider/context.h \
	verbs_provider/cq.c \
	verbs_provider/cq_cursor.c verbs_provider/cq_cursor.h \
	verbs_provider/handles.c verbs_provider/handles.h \
	verbs_provider/lost_device.c verbs_provider/lost_device.h \
	verbs_provider/ops.c verbs_provider/ops.h \
	verbs_provider/device_memory.c \
	verbs_provider/dmabuf.c \
	verbs_provider/domain.c \
	verbs_provider/efa.c verbs_provider/efa.h \
	verbs_provider/entry.c verbs_provider/entry.h \
	verbs_provider/event_fds.c verbs_provider/event_fds.h \
	verbs_provider/event_pipe.c verbs_provider/event_pipe.h \
	verbs_provider/events.c verbs_provider/events.h \
	verbs_provider/objects.h \
	verbs_provider/port_tables.c verbs_provider/port_tables.h \
	verbs_provider/private_abi.c verbs_provider/private_abi.h \
	verbs_provider/qp.c \
	verbs_provider/query.c \
	verbs_provider/region.c verbs_provider/region.h \
	verbs_provider/renumber.c verbs_provider/renumber.h \
	verbs_provider/resources.c verbs_provider/resources.h \
	verbs_provider/self_test.c verbs_provider/self_test.h \
	verbs_provider/srq.c \
	verbs_provider/sysfs.c verbs_provider/sysfs.h \
	verbs_provider/sysfs_state.c verbs_provider/sysfs_state.h \
	verbs_provider/wr.c verbs_provider/wr.h \
	verbs_provider/ucma/af_ib.c verbs_provider/ucma/af_ib.h \
	verbs_provider/ucma/channel.c verbs_provider/ucma/channel.h \
	verbs_provider/ucma/command.c verbs_provider/ucma/command.h \
	verbs_provider/ucma/convert.c verbs_provider/ucma/convert.h \
	verbs_provider/ucma/device_choice.c \
	verbs_provider/ucma/failure.c \
	verbs_provider/ucma/handlers.c \
	verbs_provider/ucma/id.c \
	verbs_provider/ucma/kernel_id.c \
	verbs_provider/ucma/private_id.c verbs_provider/ucma/private_id.h \
	verbs_provider/ucma/ucma.h

PRELOAD_MAP = $(srcdir)/verbs_provider/preload/preload.map
EXTRA_libsoftnic_preload_la_DEPENDENCIES = $(PRELOAD_MAP)
# A hook that calls another must not go back through a sanitizer's, which may have called it.
# Lazy binding takes kilobytes of stack, which a signal handler that calls a hook may not have.
libsoftnic_preload_la_LDFLAGS = $(MODULE_LDFLAGS) -Wl,--version-script=$(PRELOAD_MAP) \
	-Wl,-Bsymbolic-functions -Wl,-z,now
libsoftnic_preload_la_LIBADD = libreport.la
libsoftnic_preload_la_SOURCES = \
	softnic/os/environment.c \
	verbs_provider/preload/closing.c \
	verbs_provider/preload/efadv.c \
	verbs_provider/preload/environment.c \
	verbs_provider/preload/fabric_path.c \
	verbs_provider/preload/exec.c \
	verbs_provider/preload/files.c \
	verbs_provider/preload/dirent.c \
	verbs_provider/preload/fork.c \
	verbs_provider/preload/signal.c \
	verbs_provider/preload/links.c \
	verbs_provider/preload/memory.c \
	verbs_provider/preload/netlink.c \
	verbs_provider/preload/nldev.c verbs_provider/preload/nldev.h \
	verbs_provider/preload/preload.h \
	verbs_provider/preload/preload.map \
	verbs_provider/preload/provider.c \
	verbs_provider/preload/sched.c \
	verbs_provider/preload/search.c \
	verbs_provider/preload/stat.c \
	verbs_provider/preload/tree.c verbs_provider/preload/tree.h \
	verbs_provider/preload/working_folder.c

if HAVE_FABRIC
pkglib_LTLIBRARIES += libhook_noop-fi.la
libhook_noop_fi_la_LDFLAGS = $(MODULE_LDFLAGS)
libhook_noop_fi_la_SOURCES = verbs_provider/preload/fabric_alias.c
endif

lib_softnic_softnic_sysfs_SOURCES = \
	verbs_provider/export/files.c verbs_provider/export/files.h \
	verbs_provider/export/main.c

privateexec_PROGRAMS += lib/softnic/softnic-self-test
lib_softnic_softnic_self_test_CFLAGS = $(AM_CFLAGS)
lib_softnic_softnic_self_test_LDADD = libnic.la libwire.la
lib_softnic_softnic_self_test_SOURCES = \
	verbs_provider/private_abi.c \
	verbs_provider/self_test_main.c

BUILT_MODULES = $(pkglib_LTLIBRARIES:.la=.so)

all-local: $(pkglib_LTLIBRARIES)
	$(AM_V_at)$(MKDIR_P) lib/softnic && \
		for module in $(BUILT_MODULES); do ln -sf ../../.libs/$$module lib/softnic/; done

clean-local:
	for module in $(BUILT_MODULES); do rm -f lib/softnic/$$module; done

check_PROGRAMS =
check_LTLIBRARIES =
MOSTLYCLEANFILES =
CLEANFILES =
DISTCLEANFILES =
EXTRA_DIST = CHANGELOG.md LICENSE README.md action.sh action.yml docs quickstart

include softnic/softnic.am
include cli/cli.am
include decode/decode.am
include examples/examples.am
include exercises/exercises.am
include fabric_prov/fabric.am
include packaging.am
include tests/tests.am
include bench/bench.am
include tests/fuzz/fuzz.am
