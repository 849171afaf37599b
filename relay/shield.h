/* Keeping the keys inside this process. */
#ifndef LABRUN_RELAY_SHIELD_H
#define LABRUN_RELAY_SHIELD_H

/* Keeps the user's other processes from reading this one's memory, and a crash from writing it out.
 */
void shield_process(void);

#endif
