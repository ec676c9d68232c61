package bridge

import (
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/internal/crossing"
	"github.com/verbena/verbena/plugin/internal/derive"
)

// Register adds the bridge of one major version of an interface. It is meant for
// init functions, and panics if there is one already.
//
// When a device that offers the interface is opened, stub runs in the plugin and
// serves its methods, and then proxy runs in the host. The proxy fills in every
// call of def's version. The host's device offers the lowest minor version of
// the two programs and the driver, and only the calls that the driver has.
func Register[T any](def iface.Def[T], proxy func(*Client) (*T, error), stub func(*Server, *T) error) {
	register(def, proxy, stub)
}

// Derive is [Register] for an interface that has only control calls. It makes the
// proxy and the stub from the table, so a new call needs no more code.
//
//   - A call's last result is an error. If its first parameter is a context, it
//     may wait, as with [Method.Wait].
//   - Every value of type any is a handle, also in a struct or a slice. Each one
//     that a call returns stands for a new object.
//   - A call that returns a handle names the call that ends it in a tag, such as
//     destroy:"CloseFan". Several handles have a name each, with commas between.
//     The name "-" means that the table has no such call.
//   - That destructor takes the handle first, after any context, and no other
//     handle. It succeeds on a device that has gone. No other call ends a handle.
//   - Arguments cross only to the plugin. A call that changes one fails.
//
// Each call is the [Method] of its own name. So one without handles, and with at
// most one argument and one result, also meets a bridge that was written by hand.
//
// Derive panics if a call breaks these rules, or has a type that cannot cross.
func Derive[T any](def iface.Def[T]) {
	plan := derive.Must[T, Handle](def.Name(), derive.Rules{})
	proxy := func(c *Client) (*T, error) { return plan.Proxy(c.end()), nil }
	register(def, proxy, func(s *Server, table *T) error {
		plan.Stub(s.end(), table)
		return nil
	})
}

func register[T any](def iface.Def[T], proxy func(*Client) (*T, error), stub func(*Server, *T) error) {
	crossing.Register(crossing.Bridge{
		GUID: def.GUID(), Version: def.Version(), Name: def.Name(), Package: registeringPackage(),
		Proxy: func(device *crossing.Remote, index int, version iface.Version, calls []string) (iface.Offer, error) {
			table, err := proxy((*Client)(crossing.NewClient(device, index, version)))
			if err != nil {
				return iface.Offer{}, err
			}
			offered := *table
			for field, value := range reflect.ValueOf(&offered).Elem().Fields() {
				if field.IsExported() && !slices.Contains(calls, field.Name) {
					value.SetZero()
				}
			}
			return def.Offer(version, &offered), nil
		},
		Stub: func(device *crossing.Local, provider iface.Provider, host iface.Version) (crossing.Stub, error) {
			ref, err := iface.Query(capped{provider, min(host, def.Version())}, def, iface.V(def.Version().Major(), 0))
			if err != nil {
				return crossing.Stub{}, err
			}
			device.OnClose(ref.Release)
			made := crossing.Stub{Version: ref.Version, Methods: map[string]crossing.Handler{}}
			for field := range reflect.TypeFor[T]().Fields() {
				if ref.Has(field.Name) {
					made.Calls = append(made.Calls, field.Name)
				}
			}
			return made, stub((*Server)(crossing.NewServer(device, &made)), ref.Table)
		},
	})
}

// capped states no higher version than both programs know. A query then hides what
// came later, which an older host would take for something else.
type capped struct {
	iface.Provider
	highest iface.Version
}

func (c capped) QueryInterface(guid uuid.UUID, want iface.Version) (iface.Interface, error) {
	answer, err := c.Provider.QueryInterface(guid, want)
	if answer.Version.Meets(c.highest) {
		answer.Version = c.highest
	}
	return answer, err
}

// registeringPackage returns the import path of the caller of Register or Derive.
func registeringPackage() string {
	var callers [1]uintptr
	runtime.Callers(4, callers[:]) // after Callers, this function, register, and one of the two
	frame, _ := runtime.CallersFrames(callers[:]).Next()
	// The name is the path and the function. Dots in the path's last part are escaped.
	name, _, _ := strings.Cut(frame.Function, "[")
	dir, last := path.Split(name)
	last, _, _ = strings.Cut(last, ".")
	return dir + strings.ReplaceAll(last, "%2e", ".")
}

// RegisterError makes errors.Is find err in the host where it would in the
// plugin. The name, such as "thermal.ErrTooHot", must never change. The text of
// every error crosses anyway, and so do an errno and the errors of packages
// context, iface and registry.
func RegisterError(name string, err error) { crossing.RegisterError(name, err) }
