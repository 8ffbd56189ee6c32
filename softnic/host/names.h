/* The names by which softnic's parts, and the programs that use it, find each other. */
#ifndef SOFTNIC_HOST_NAMES_H
#define SOFTNIC_HOST_NAMES_H

/* A device's name is this prefix and its index, from 0. */
#define SN_DEVICE_PREFIX "softnic"
#define SN_FIRST_DEVICE_NAME SN_DEVICE_PREFIX "0"

enum {
	SN_MAX_DEVICES = 8
};

/* The files of one installation are in the same folder. */
#define SN_PRELOAD_FILE "libsoftnic-preload.so"
#define SN_FABRIC_FILE "libsoftnic-fi.so"
#define SN_FABRIC_ALIAS_FILE "libhook_noop-fi.so"
#define SN_PROVIDER_FILE "libsoftnic-verbs.so"
#define SN_DAEMON_FILE "softnic-daemon"
#define SN_SELF_TEST_FILE "softnic-self-test"
#define SN_SYSFS_FILE "softnic-sysfs"

/* This folder exists only inside a lab, whose hosts all share it. */
#define SN_LAB_FOLDER "/run/softnic-lab"

#endif
