/* A parent that stands in for a program: it passes signals on, and ends as the program does. */
#ifndef CLI_SUPERVISOR_H
#define CLI_SUPERVISOR_H

#include <signal.h>
#include <stdbool.h>

struct sn_settings;

struct sn_cli_signals {
	sigset_t mask;
	sighandler_t on_child;
};

/* Block the signals that a parent passes on, before it forks. Returns the earlier state. */
struct sn_cli_signals sn_cli_block_signals(void);

/* Undo sn_cli_block_signals(), which returned @before, in the process that becomes the program. */
void sn_cli_restore_signals(const struct sn_cli_signals *before);

/*
 * Wait for @child to end, and return its wait status. Until then, pass each signal on to @program,
 * which is @child or a descendant, unless it got the signal too. The caller has called
 * sn_cli_block_signals().
 */
int sn_cli_wait_and_forward_signals(pid_t child, pid_t program);

/* Act on the signal @info. @was_for_group tells whether it went to this whole process group. */
typedef void sn_cli_signal_handler(void *context, const siginfo_t *info, bool was_for_group);

/*
 * Wait for @child to end, and return its wait status. Until then, call @handler with @context for
 * each blocked signal that arrives. The caller has called sn_cli_block_signals().
 */
int sn_cli_wait_and_handle_signals(pid_t child, sn_cli_signal_handler *handler, void *context);

/* End this process with the exit status or the signal in the wait status @status. */
_Noreturn void sn_cli_exit_with(int status);

/*
 * If @settings has --check, --summary or --require-rdma, fork, and return only in the child, which
 * is to become the program. The parent passes signals on to the child, and ends with the child's
 * status or signal. In place of the status 0, it exits with SN_EXIT_FINDING if any descendant had a
 * finding, or else with SN_EXIT_TOO_LITTLE_RDMA if they moved too little. The descendants report
 * through files under @folder, or under /tmp if @folder is NULL or relative.
 */
void sn_cli_supervise(const struct sn_settings *settings, const char *folder);

#endif
