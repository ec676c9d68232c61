package bridge

import (
	"reflect"
	"slices"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/internal/crossing"
)

// Register adds the bridge of one major version of an interface. It is meant for
// init functions, and panics if there is one already.
//
// When a device that offers the interface is opened, stub runs in the plugin and
// serves its methods, and then proxy runs in the host. The proxy fills in every
// call of def's version. The host's device offers the lowest minor version of
// the two programs and the driver, and only the calls that the driver has.
func Register[T any](def iface.Def[T], proxy func(*Client) (*T, error), stub func(*Server, *T) error) {
	crossing.Register(crossing.Bridge{
		GUID: def.GUID(), Version: def.Version(), Name: def.Name(),
		Proxy: func(device *crossing.Remote, index int, version iface.Version, calls []string) (iface.Offer, error) {
			table, err := proxy(&Client{device, index})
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
		Stub: func(device *crossing.Local, provider iface.Provider) (crossing.Stub, error) {
			ref, err := iface.Query(provider, def, iface.V(def.Version().Major(), 0))
			if err != nil {
				return crossing.Stub{}, err
			}
			device.OnClose(ref.Release)
			made := crossing.Stub{Version: min(ref.Version, def.Version()), Methods: map[string]crossing.Handler{}}
			for field := range reflect.TypeFor[T]().Fields() {
				if ref.Has(field.Name) {
					made.Calls = append(made.Calls, field.Name)
				}
			}
			return made, stub(&Server{device, made.Methods}, ref.Table)
		},
	})
}

// RegisterError makes errors.Is find err in the host where it would in the
// plugin. The name, such as "thermal.ErrTooHot", must never change. The text of
// every error crosses anyway, and so do an errno and the errors of packages
// context, iface and registry.
func RegisterError(name string, err error) { crossing.RegisterError(name, err) }
