//go:build linux && ibverbs

package main

// #include "files.h"
import "C"

import (
	"syscall"

	"github.com/verbena/verbena/internal/libibverbs/sysfs"
)

//export verbena_open_file
func verbena_open_file(path *C.char, flags C.int) C.long {
	d, err := theDevice()
	if err != nil {
		return -C.long(syscall.ENOENT)
	}
	shown := sysfs.Device{Name: d.name, Attr: d.attr, Port: d.port, GIDs: d.gids, PKey: d.hca.QueryPKey, Counters: d.hca.QueryCounters}
	shown.Attr.NodeGUID = d.guid()
	if shown.Attr.PCIAddress == "" {
		shown.Attr.NUMANode = -1
	}
	fd, err := sysfs.Open(&shown, C.GoString(path), int(flags))
	if err != nil {
		// Programs probe for many files, so $VERBENA_DEBUG does not list these.
		return -C.long(errnoOf(err))
	}
	return C.long(fd)
}
