AC_INIT([softnic], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects no-dist-gzip dist-xz -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

dnl The provider uses rdma-core's headers only: it finds the libraries in the process.
PKG_CHECK_MODULES([IBVERBS], [libibverbs])
PKG_CHECK_MODULES([RDMACM], [librdmacm])
PKG_CHECK_MODULES([ISAL], [libisal])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([NL], [libnl-route-3.0])
PKG_CHECK_MODULES([PCAP], [libpcap])
PKG_CHECK_MODULES([ZSTD], [libzstd >= 1.4.0])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])
PKG_CHECK_MODULES([MPI], [ompi-c], [have_mpi=yes], [have_mpi=no])
AM_CONDITIONAL([HAVE_MPI], [test "$have_mpi" = yes])

dnl SN_OPTIONAL(PREFIX, LIBRARY, VERSION, PART): sets the conditional HAVE_PREFIX, and defines
dnl SN_HAS_LIBRARY as 0 or 1.
AC_DEFUN([SN_OPTIONAL], [
	AC_ARG_WITH([$2], [AS_HELP_STRING([--without-$2], [leave out $4])], [], [with_$2=auto])
	has_part=0 cause="--without-$2 was given"
	AS_IF([test "$with_$2" != no],
	      [PKG_CHECK_MODULES([$1], [$2 $3], [has_part=1],
		[cause="it needs m4_normalize([$2 $3]), and found $($PKG_CONFIG --modversion $2 2>/dev/null || echo none)"])])
	AS_IF([test $has_part = 0], [
		AS_IF([test "$with_$2" = yes], [AC_MSG_ERROR([cannot build $4: $cause])])
		left_out="${left_out}left out $4: $cause$as_nl"])
	AC_DEFINE_UNQUOTED([SN_HAS_]m4_toupper([$2]), [$has_part], [1 if this build has $4, or else 0.])
	AM_CONDITIONAL([HAVE_$1], [test $has_part = 1])])
left_out=
SN_OPTIONAL([FABRIC], [libfabric], [>= 1.17], [the libfabric provider])
SN_OPTIONAL([URING], [liburing], [>= 2.3], [the io_uring back end])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AC_ARG_ENABLE([asan], [AS_HELP_STRING([--enable-asan], [build with ASan and UBSan])])
AC_ARG_ENABLE([tsan], [AS_HELP_STRING([--enable-tsan], [build with TSan])])
AC_ARG_ENABLE([fuzzing], [AS_HELP_STRING([--enable-fuzzing],
	      [build for libFuzzer, with ASan and UBSan; needs CC=clang])])
AS_IF([test "$enable_fuzzing" = yes], [enable_asan=yes])
AM_CONDITIONAL([FUZZING], [test "$enable_fuzzing" = yes && test "$have_cmocka" = yes])

CHECK_CFLAGS="-Wall -Wextra -Wshadow -Wmissing-prototypes -Wstrict-prototypes -Wvla"
AS_IF([test "$enable_werror" = yes], [CHECK_CFLAGS="$CHECK_CFLAGS -Werror"])
AS_IF([test "$enable_asan" = yes],
      [CHECK_CFLAGS="$CHECK_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"])
dnl TSan does not follow fences. Ours only order a wake-up between processes, which it cannot see.
AS_IF([test "$enable_tsan" = yes], [CHECK_CFLAGS="$CHECK_CFLAGS -fsanitize=thread"
      AS_IF([$CC -Werror -Wno-tsan -Wtsan -E - </dev/null >/dev/null 2>&1],
	    [CHECK_CFLAGS="$CHECK_CFLAGS -Wno-tsan"])])
AS_IF([test "$enable_fuzzing" = yes], [CHECK_CFLAGS="$CHECK_CFLAGS -fsanitize=fuzzer-no-link"])
AC_SUBST([CHECK_CFLAGS])

dnl A packet passes a dozen small functions in as many files, and GCC clears their structs with
dnl "rep stos", which is slow to start. Objects stay fat, so that only the provider links slowly.
AC_DEFUN([SN_TRY_FLAGS], [
	saved_cflags=$CFLAGS
	CFLAGS="$CFLAGS -Werror $1"
	AC_LINK_IFELSE([AC_LANG_PROGRAM()], [SPEED_CFLAGS="$SPEED_CFLAGS $1"])
	CFLAGS=$saved_cflags])
AS_IF([test "$enable_asan" != yes && test "$enable_tsan" != yes], [
	SN_TRY_FLAGS([-flto=auto -ffat-lto-objects])
	SN_TRY_FLAGS([-mstringop-strategy=libcall])])
AC_SUBST([SPEED_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
printf %s "$left_out" | while read -r part; do AC_MSG_NOTICE([$part]); done
