package fakekernel

import "golang.org/x/sys/unix"

// sysStat is the call that libraries built for glibc before 2.33 make for stat.
const sysStat = unix.SYS_STAT
