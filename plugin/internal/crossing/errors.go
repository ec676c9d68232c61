package crossing

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
)

// kinds holds the errors that keep their identity across the boundary. Their
// names are part of the protocol.
var kinds = struct {
	sync.RWMutex
	byName map[string]error
}{byName: map[string]error{
	"context.Canceled":         context.Canceled,
	"context.DeadlineExceeded": context.DeadlineExceeded,
	"errors.ErrUnsupported":    errors.ErrUnsupported,
	"fs.ErrExist":              fs.ErrExist,
	"fs.ErrNotExist":           fs.ErrNotExist,
	"fs.ErrPermission":         fs.ErrPermission,
	"iface.ErrBadTable":        iface.ErrBadTable,
	"iface.ErrClosed":          iface.ErrClosed,
	"iface.ErrNoInterface":     iface.ErrNoInterface,
	"iface.ErrRemoved":         iface.ErrRemoved,
	"iface.ErrVersion":         iface.ErrVersion,
	"registry.ErrBadName":      registry.ErrBadName,
	"registry.ErrNoDevice":     registry.ErrNoDevice,
}}

// RegisterError adds an error, or panics if its name is taken.
func RegisterError(name string, err error) {
	kinds.Lock()
	defer kinds.Unlock()
	if kinds.byName[name] != nil || err == nil {
		panic(fmt.Sprintf("bridge: error %s is nil, or is registered already", name))
	}
	kinds.byName[name] = err
}

// KindsOf returns the names of the registered errors that err wraps.
func KindsOf(err error) (names []string) {
	kinds.RLock()
	defer kinds.RUnlock()
	for name, kind := range kinds.byName {
		if errors.Is(err, kind) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// ErrorsOf returns the registered errors among those named.
func ErrorsOf(names []string) (errs []error) {
	kinds.RLock()
	defer kinds.RUnlock()
	for _, name := range names {
		if err := kinds.byName[name]; err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}
