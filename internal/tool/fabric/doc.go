// Package fabric is what "verbena fabric" does: it sweeps an InfiniBand subnet,
// reads its ports' counters, compares topologies, and reads and writes the
// files of that trade.
//
//	client := fabric.NewClient(port)
//	topology, err := client.Discover(ctx)
//	err = fabric.WriteTable(os.Stdout, topology)
//
// Node descriptions are other people's text. The types hold them as they came,
// and each writer escapes them for its format.
package fabric
