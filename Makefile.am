ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -DSN_PKGLIBDIR='"$(pkglibdir)"' \
	$(IBVERBS_CFLAGS) $(RDMACM_CFLAGS) $(ISAL_CFLAGS) $(PCAP_CFLAGS) \
	$(URING_CFLAGS) $(JANSSON_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(CHECK_CFLAGS)

# The build tree has the layout of an installation: bin/softnic, and the rest in lib/softnic.
bin_PROGRAMS = bin/softnic
privateexecdir = $(pkglibdir)
privateexec_PROGRAMS = lib/softnic/softnic-daemon
pkglib_LTLIBRARIES = libsoftnic-preload.la libsoftnic-verbs.la
noinst_LTLIBRARIES = libwire.la libnic.la libhost.la libdaemon.la libreport.la

AM_LDFLAGS = -fno-lto
DATA_PATH_CFLAGS = $(AM_CFLAGS) $(SPEED_CFLAGS)

libwire_la_CFLAGS = $(DATA_PATH_CFLAGS)
libwire_la_LIBADD = $(ISAL_LIBS) $(PCAP_LIBS)
libwire_la_SOURCES = \
	wire/batch.c wire/batch.h \
	wire/bytes.h \
	wire/cm.c wire/cm.h \
	wire/frame.c wire/frame.h \
	wire/icrc.c wire/icrc.h \
	wire/ip.c wire/ip.h \
	wire/opcode.c wire/opcode.h \
	wire/packet.c wire/packet.h \
	wire/pcap_file.c wire/pcap_file.h \
	wire/srd.h

# The part of the NIC that does no I/O.
libnic_la_CFLAGS = $(DATA_PATH_CFLAGS)
libnic_la_SOURCES = \
	softnic/cm/address.c \
	softnic/cm/cm.h \
	softnic/cm/exchange.c softnic/cm/exchange.h \
	softnic/cm/id.c softnic/cm/id.h \
	softnic/cm/qp_attr.c \
	softnic/cm/receive.c \
	softnic/cm/registry.c softnic/cm/registry.h \
	softnic/counters.h \
	softnic/explain.c softnic/explain.h \
	softnic/gids.h \
	softnic/host/owner.c softnic/host/owner.h \
	softnic/link/link.h \
	softnic/link/ring.c softnic/link/ring.h \
	softnic/nic.c softnic/nic.h \
	softnic/objects/ah.c softnic/objects/ah.h \
	softnic/objects/completion.c softnic/objects/completion.h \
	softnic/objects/cq.c softnic/objects/cq.h \
	softnic/objects/efa_rules.c softnic/objects/efa_rules.h \
	softnic/objects/events.h \
	softnic/objects/full_queue.c softnic/objects/full_queue.h \
	softnic/objects/hints.c softnic/objects/hints.h \
	softnic/objects/memory.c softnic/objects/memory.h \
	softnic/objects/mr.c softnic/objects/mr.h \
	softnic/objects/multicast.c softnic/objects/multicast.h \
	softnic/objects/mw.c softnic/objects/mw.h \
	softnic/objects/names.c softnic/objects/names.h \
	softnic/objects/operation.c softnic/objects/operation.h \
	softnic/objects/pd.c softnic/objects/pd.h \
	softnic/objects/post_recv.c \
	softnic/objects/post_send.c \
	softnic/objects/qp.c softnic/objects/qp.h \
	softnic/objects/qp_modify.c \
	softnic/objects/sizes.c softnic/objects/sizes.h \
	softnic/objects/srq.c softnic/objects/srq.h \
	softnic/objects/wq.c softnic/objects/wq.h \
	softnic/profile.c softnic/profile.h \
	softnic/qpn.h \
	softnic/srd/answers.c \
	softnic/srd/flows.c softnic/srd/flows.h \
	softnic/srd/path.h \
	softnic/srd/requests.c \
	softnic/srd/respond.c \
	softnic/srd/send.c \
	softnic/srd/srd.h \
	softnic/transport/completer.c softnic/transport/completer.h \
	softnic/transport/datagram.c softnic/transport/datagram.h \
	softnic/transport/drain.c softnic/transport/drain.h \
	softnic/transport/liveness.c softnic/transport/liveness.h \
	softnic/transport/owed_acks.c softnic/transport/owed_acks.h \
	softnic/transport/peer.c softnic/transport/peer.h \
	softnic/transport/port.c softnic/transport/port.h \
	softnic/transport/refusals.c softnic/transport/refusals.h \
	softnic/transport/replies.c softnic/transport/replies.h \
	softnic/transport/requester.c softnic/transport/requester.h \
	softnic/transport/responder.c softnic/transport/responder.h \
	softnic/transport/retry.c softnic/transport/retry.h \
	softnic/transport/schedule.c softnic/transport/schedule.h \
	softnic/util/addr_map.c softnic/util/addr_map.h \
	softnic/util/dma.h \
	softnic/util/list.h \
	softnic/util/map.c softnic/util/map.h \
	softnic/util/random.h \
	softnic/util/timers.c softnic/util/timers.h \
	softnic/util/util.h \
	softnic/util/words.c softnic/util/words.h

libreport_la_SOURCES = softnic/host/report.c softnic/host/report.h

MODULE_LDFLAGS = -module -avoid-version -Wl,-z,defs -Wl,-z,nodelete

libsoftnic_verbs_la_CFLAGS = $(DATA_PATH_CFLAGS)
libsoftnic_verbs_la_LDFLAGS = $(MODULE_LDFLAGS)
libsoftnic_verbs_la_LIBADD = libnic.la libwire.la libhost.la libdaemon.la libreport.la \
	$(URING_LIBS)
libsoftnic_verbs_la_SOURCES = \
	verbs_provider/absent.c \
	verbs_provider/channel.c verbs_provider/channel.h \
	verbs_provider/command_fds.c verbs_provider/command_fds.h \
	verbs_provider/context.c verbs_provider/context.h \
	verbs_provider/cq.c \
	verbs_provider/cq_cursor.c verbs_provider/cq_cursor.h \
	verbs_provider/device.c verbs_provider/device.h \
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
	verbs_provider/region.c \
	verbs_provider/renumber.c verbs_provider/renumber.h \
	verbs_provider/srq.c \
	verbs_provider/sysfs.c verbs_provider/sysfs.h \
	verbs_provider/wr.c verbs_provider/wr.h \
	verbs_provider/ucma/channel.c verbs_provider/ucma/channel.h \
	verbs_provider/ucma/command.c verbs_provider/ucma/command.h \
	verbs_provider/ucma/convert.c verbs_provider/ucma/convert.h \
	verbs_provider/ucma/handlers.c \
	verbs_provider/ucma/id.c \
	verbs_provider/ucma/twin.c \
	verbs_provider/ucma/ucma.h

PRELOAD_MAP = $(srcdir)/verbs_provider/preload/preload.map
EXTRA_libsoftnic_preload_la_DEPENDENCIES = $(PRELOAD_MAP)
# A hook that calls another must not go back through a sanitizer's, which may have called it.
# Lazy binding takes kilobytes of stack, which a signal handler that calls a hook may not have.
libsoftnic_preload_la_LDFLAGS = $(MODULE_LDFLAGS) -Wl,--version-script=$(PRELOAD_MAP) \
	-Wl,-Bsymbolic-functions -Wl,-z,now
libsoftnic_preload_la_LIBADD = libreport.la
libsoftnic_preload_la_SOURCES = \
	softnic/host/environment.c \
	verbs_provider/preload/closing.c \
	verbs_provider/preload/efadv.c \
	verbs_provider/preload/environment.c \
	verbs_provider/preload/exec.c \
	verbs_provider/preload/files.c \
	verbs_provider/preload/folders.c \
	verbs_provider/preload/fork.c \
	verbs_provider/preload/handlers.c \
	verbs_provider/preload/links.c \
	verbs_provider/preload/memory.c \
	verbs_provider/preload/netlink.c \
	verbs_provider/preload/nldev.c verbs_provider/preload/nldev.h \
	verbs_provider/preload/preload.h \
	verbs_provider/preload/preload.map \
	verbs_provider/preload/provider.c \
	verbs_provider/preload/sched.c \
	verbs_provider/preload/search.c \
	verbs_provider/preload/status.c \
	verbs_provider/preload/tree.c verbs_provider/preload/tree.h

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
EXTRA_DIST = CHANGELOG.md LICENSE README.md docs quickstart

include softnic/engine.am
include cli/cli.am
include cli/decode.am
include examples/examples.am
include fabric_prov/fabric.am
include packaging.am
include tests/unit/unit.am
include tests/programs/programs.am
include tests/verbs/verbs.am
include tests/fabric/fabric.am
include tests/tests.am
include tests/survival.am
include bench/bench.am
include tests/fuzz/fuzz.am
