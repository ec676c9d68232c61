//go:build linux && ibverbs

package main

// #include "cm_engine.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"syscall"
	"unsafe"

	cm "github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/libibverbs/rdmacm"
	"github.com/verbena/verbena/verbs"
)

// maxCommand is more than any command of rdma_cm has.
const maxCommand = 512

// theCM serves /dev/infiniband/rdma_cm.
var theCM = sync.OnceValues(func() (*rdmacm.Service, error) {
	d, err := theDevice()
	if err != nil {
		return nil, err
	}
	if d.attr.Features&verbs.FeatureIWARP != 0 {
		return nil, fmt.Errorf("librdmacm is not served on an iWARP device; run the program without Verbena: %w", errors.ErrUnsupported)
	}
	ref, err := iface.Query(d.Device, cm.Def, iface.V(1, 1))
	if err != nil {
		return nil, err
	}
	service := rdmacm.New(rdmacm.Device{
		Table: ref.Table, Context: d.hca, GUID: d.guid(), UDPPort: d.udpPort, Explain: func(err error) { status(err) },
	}, programMemory{})
	atExit(func() {
		service.Shutdown()
		ref.Release()
	})
	return service, nil
})

//export verbena_cm_open
func verbena_cm_open() C.long {
	service, err := theCM()
	if err != nil {
		return status(err)
	}
	fd, err := service.Open()
	if err != nil {
		return status(err)
	}
	return C.long(fd)
}

//export verbena_cm_write
func verbena_cm_write(fd C.int, command C.uintptr_t, size C.size_t) C.long {
	service, err := theCM()
	if err != nil {
		return status(err)
	}
	copied := make([]byte, min(size, maxCommand))
	err = programMemory{}.Read(uint64(command), copied)
	if err == nil {
		err = service.Write(int(fd), copied)
	}
	switch err {
	case nil:
		return C.long(size)
	case syscall.EAGAIN, syscall.ENOSYS: //nolint:errorlint // the bare errnos are routine, and need no explanation
		return -C.long(errnoOf(err))
	}
	return status(err)
}

//export verbena_cm_close
func verbena_cm_close(fd C.int) C.long {
	service, err := theCM()
	if err == nil {
		service.Close(int(fd))
	}
	return status(err)
}

// programMemory is rdmacm.Memory.
type programMemory struct{}

func (programMemory) Read(address uint64, to []byte) error {
	return touchProgram(address, len(to), func(memory []byte) { copy(to, memory) })
}

func (programMemory) Write(address uint64, from []byte) error {
	return touchProgram(address, len(from), func(memory []byte) { copy(memory, from) })
}

// touchProgram turns a fault into EFAULT, as a system call does.
func touchProgram(address uint64, size int, touch func([]byte)) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = syscall.EFAULT
		}
	}()
	// Go takes a pointer into the first page for a sign of corruption.
	if address < 4096 {
		return syscall.EFAULT
	}
	// The memory is C's, so it does not move.
	touch(unsafe.Slice((*byte)(unsafe.Add(nil, address)), size))
	return nil
}
