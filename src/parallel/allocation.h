/* What the launcher and Slurm have given the job on this node, as the environment tells. Needs no MPI. */
#pragma once

/* The whole job's processes on this node, on whatever communicators they work; 0 if no launcher says. */
long allocated_processes(void);

/* The bytes that Slurm has granted on this node to a job with so many processes here, or infinity. Slurm
 * enforces that only where cgroup.conf has ConstrainRAMSpace, so a cgroup need not show it. */
double allocated_memory(long processes);

/* 0 if the variable is unset or is no number. */
long environment_number(const char *name);
