/* Turning a fresh copy of the base into the VM that was asked for. */
#ifndef LABRUN_PROXMOX_SHAPE_H
#define LABRUN_PROXMOX_SHAPE_H

#include "backends/proxmox/vm.h"

/* Removes NICs and the like, sets the size, and adds the drives, until the config shows all that.
 */
int shape_vm(struct labrun_vm *vm, const struct labrun_vm_spec *spec, struct labrun_call *call);

#endif
