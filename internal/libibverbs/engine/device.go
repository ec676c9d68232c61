//go:build linux && ibverbs

package main

/*
#include "objects.h"
#include <dlfcn.h>

// The engine is loaded by the library that has this symbol, and not linked to it.
static struct verbena_device *find_device(void)
{
	void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
	return library ? dlsym(library, "verbena_the_device") : NULL;
}
*/
import "C"

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"

	_ "github.com/verbena/verbena/drivers/mlx"
	_ "github.com/verbena/verbena/drivers/pvrdma"
	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

const (
	userspaceName = "rxe_user"
	// sparePort is where all default devices listen while the kernel's Soft-RoCE has
	// 4791. A C program tells its peer a GID and no port, so they have to agree.
	sparePort = 14791
	// userspaceGIDs is how often the userspace device's one GID is shown. Scripts say
	// 0 or 1 for Soft-RoCE, and 3 for an adapter.
	userspaceGIDs = 4
)

// A RoCE packet has no service level, so in a datagram's completion a ConnectX gives the kind
// of packet in its place. UCX 1.13 takes a datagram without it for IPv6, and drops it.
const (
	packetIPv6 = 1
	packetIPv4 = 2
)

// device is the one device of the process.
type device struct {
	*registry.Device
	c    *C.struct_verbena_device
	name string
	// hca serves queries that come with no context of the program's.
	hca       *verbs.Context
	attr      verbs.DeviceAttr
	userspace bool
	// loopback says that it is a userspace device on a loopback address.
	loopback bool
	udpPort  uint16 // of this device and its peers; 0 for 4791
	// packetType is packetIPv4 or packetIPv6, for the userspace device.
	packetType C.uint8_t
}

// theDevice opens the device, or says once on stderr why it cannot.
var theDevice = sync.OnceValues(func() (*device, error) {
	d, err := openDevice(cmp.Or(os.Getenv("VERBENA_DEVICE"), userspaceName))
	if err != nil {
		fmt.Fprintf(os.Stderr, "verbena: %v\n", err)
		return nil, syscall.ENODEV
	}
	d.publish()
	atExit(d.close)
	return d, nil
})

func openDevice(name string) (*device, error) {
	d, err := openAsNamed(name)
	if err != nil || !d.loopback || d.udpPort == 0 || strings.Contains(name, "port=") {
		return d, err
	}
	d.close()
	// Each takes an address of its own, as on 4791, so that users need not share one.
	spare := fmt.Sprintf("addr=127.%d.%d.%d,port=%d", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254), sparePort)
	return openAsNamed(withOption(name, spare))
}

// withOption adds an option to a name of the userspace device.
func withOption(name, option string) string {
	if !strings.Contains(name, "=") {
		return "rxe:" + option
	}
	return strings.TrimRight(name, ", ") + "," + option
}

func openAsNamed(name string) (*device, error) {
	opened, err := registry.Open(context.Background(), name)
	if err != nil {
		return nil, err
	}
	d := &device{Device: opened, name: opened.Info().Name}
	d.userspace = d.name == userspaceName
	d.hca, err = verbs.Open(opened)
	if err != nil {
		_ = opened.Close() // the first error tells more
		return nil, err
	}
	if err := d.query(); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *device) query() (err error) {
	d.attr, err = d.hca.QueryDevice()
	if err != nil || !d.userspace {
		return err
	}
	port, err := d.hca.QueryPort(1)
	if err != nil {
		return err
	}
	d.udpPort = port.UDPPort
	gids, err := d.hca.QueryGIDs(1)
	d.loopback = len(gids) > 0 && gids[0].GID.Addr().IsLoopback()
	d.packetType = packetIPv6
	if len(gids) > 0 && gids[0].GID.Addr().Is4() {
		d.packetType = packetIPv4
	}
	return err
}

func (d *device) close() {
	_ = d.hca.Close() // nobody is left to tell
	_ = d.Close()
}

// publish fills in the C struct, unless the engine of a parent process has. The GUID
// stays the parent's, because librdmacm remembers its devices by it.
func (d *device) publish() {
	d.c = C.find_device()
	if d.c.ibv.name[0] != 0 {
		return
	}
	d.c.guid = C.uint64_t(d.attr.NodeGUID)
	ibv := &d.c.ibv
	ibv.node_type = C.IBV_NODE_CA
	ibv.transport_type = C.IBV_TRANSPORT_IB
	setString(ibv.name[:], d.name)
	setString(ibv.dev_name[:], "uverbs0")
	setString(ibv.dev_path[:], "/sys/class/infiniband_verbs/uverbs0")
	setString(ibv.ibdev_path[:], "/sys/class/infiniband/"+d.name)
}

// guid returns the node GUID that the program sees.
func (d *device) guid() verbs.GUID { return verbs.GUID(d.c.guid) }

// port returns the attributes of a port, as the program sees them.
func (d *device) port(number uint8) (verbs.PortAttr, error) {
	attr, err := d.hca.QueryPort(number)
	if d.userspace {
		attr.GIDTableLen = userspaceGIDs
	}
	return attr, err
}

// gids returns the entries in use of a port's GID table, as the program sees it.
func (d *device) gids(port uint8) ([]verbs.GIDEntry, error) {
	gids, err := d.hca.QueryGIDs(port)
	if !d.userspace || len(gids) == 0 {
		return gids, err
	}
	shown := make([]verbs.GIDEntry, userspaceGIDs)
	for i := range shown {
		shown[i] = gids[0]
		shown[i].Index = i
	}
	return shown, nil
}

// gidIndex returns the device's index for one that the program gives.
func (d *device) gidIndex(shown int) int {
	if d.userspace && shown < userspaceGIDs {
		return 0
	}
	return shown
}

// setString copies as much of text as fits, with its NUL, into zeroed C memory.
func setString(dst []C.char, text string) {
	for i := range min(len(text), len(dst)-1) {
		dst[i] = C.char(text[i])
	}
}
