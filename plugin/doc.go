// Package plugin runs drivers in processes of their own. A vendor ships a driver
// as a binary, whose whole main function is
//
//	plugin.Serve(acme.Driver())
//
// An application loads it, and its devices then behave as any other:
//
//	host, err := plugin.Load(ctx, plugin.Options{}, "/opt/acme/verbena-driver-acme")
//	defer host.Close()
//	dev, err := registry.Open(ctx, "plugin:")
//
// Control calls travel over gRPC. Work requests, completions and the memory of
// PD.Alloc are shared, so posting and polling make no RPC. PD.Register is not
// supported, since the plugin cannot reach ordinary memory.
//
// A host and a plugin of different releases work together, at the lower version of
// each interface.
//
// # Failure
//
// When a plugin crashes, breaks the protocol or does not answer in time, its open
// devices are removed: their calls and waiters fail with iface.ErrRemoved. The
// next Open starts it again. A plugin never outlives its host.
//
// This guards against faults, not malice: a plugin runs as the same user.
//
// Plugins need Linux. The interfaces verbs, xrc, cm and mad cross the boundary;
// package [github.com/verbena/verbena/plugin/bridge] carries others.
package plugin
