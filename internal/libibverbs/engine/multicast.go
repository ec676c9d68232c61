//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"slices"
	"sync"

	"github.com/verbena/verbena/verbs"
)

// attachments are the multicast groups of a QP. Package verbs leaves them when the QP
// closes, where libibverbs refuses to destroy it.
type attachments struct {
	mu     sync.Mutex
	groups []group
}

type group struct {
	gid verbs.GID
	lid uint16
}

func (a *attachments) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.groups)
}

//export verbena_attach_mcast
func verbena_attach_mcast(c *C.struct_ibv_qp, gid *C.union_ibv_gid, lid C.uint16_t) C.long {
	q, err := findQP(c)
	if err != nil {
		return status(err)
	}
	g := group{verbs.GID(*gid), uint16(lid)}
	a := &q.attached
	a.mu.Lock()
	defer a.mu.Unlock()
	err = q.AttachMulticast(g.gid, g.lid)
	if err == nil && !slices.Contains(a.groups, g) {
		a.groups = append(a.groups, g)
	}
	return status(err)
}

//export verbena_detach_mcast
func verbena_detach_mcast(c *C.struct_ibv_qp, gid *C.union_ibv_gid, lid C.uint16_t) C.long {
	q, err := findQP(c)
	if err != nil {
		return status(err)
	}
	g := group{verbs.GID(*gid), uint16(lid)}
	a := &q.attached
	a.mu.Lock()
	defer a.mu.Unlock()
	err = q.DetachMulticast(g.gid, g.lid)
	if err == nil {
		a.groups = slices.DeleteFunc(a.groups, func(other group) bool { return other == g })
	}
	return status(err)
}
