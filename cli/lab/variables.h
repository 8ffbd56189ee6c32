/* The environment of a lab's processes. A failure ends the command. */
#ifndef CLI_LAB_VARIABLES_H
#define CLI_LAB_VARIABLES_H

#include "cli/lab/lab.h"

/*
 * Set the variables that put the devices on the rails of @lab, and that make MPI launchers use
 * `softnic on`. This creates the script that the launchers run, and hides an enclosing batch job
 * from them.
 */
void sn_lab_set_variables(const struct sn_lab *lab);

/*
 * In a lab, put the devices on the first N rails if SOFTNIC_DEVICES is N, unless the user has
 * chosen other interfaces. An N above the lab's ends the command.
 */
void sn_lab_choose_rails(void);

/* Save softnic's variables, the launchers' and those of a login, for sn_lab_restore_variables(). */
void sn_lab_save_variables(void);

/* Set each saved variable that this process lacks, as it does if a launcher has removed it. */
void sn_lab_restore_variables(void);

#endif
