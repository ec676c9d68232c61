package device

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"syscall"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/udp"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

// place is where a device is on the network.
type place struct {
	addr   netip.AddrPort // without a zone
	netdev net.Interface
	mtu    driver.MTU
}

const (
	bindAttempts = 32
	// Free ports are sought between these, below those that the kernel hands out.
	firstFreePort, lastFreePort = 20000, 32767
	// headerRoom is what IPv6, UDP and RoCE put around a payload.
	headerRoom = 40 + 8 + wire.MaxHeaderLen + wire.ICRCLen
)

var localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// bind opens the device's socket. By default that is port 4791 on a random
// address in 127.0.0.0/8, so that devices coexist and none faces the network.
// Where that fails, because the kernel's rxe holds the port on every address or
// the system has only 127.0.0.1, it is a free port.
func bind(config *Config, socket udp.Config) (link *udp.Link, p place, err error) {
	addr := config.Addr.Unmap()
	if !addr.IsValid() {
		addr = localhost
	}
	if p.netdev, err = interfaceOf(addr); err != nil {
		return nil, p, err
	}
	if p.mtu = driver.MTUFor(p.netdev.MTU - headerRoom); p.netdev.Flags&net.FlagLoopback != 0 && p.netdev.MTU <= 0 {
		p.mtu = driver.MTU4096 // Windows gives loopback no MTU
	}
	if p.mtu == 0 || config.MTU > p.mtu {
		return nil, p, fmt.Errorf("%w: interface %s has an MTU of %d, too small for payloads of %v bytes",
			registry.ErrBadName, p.netdev.Name, p.netdev.MTU, max(config.MTU, driver.MTU256))
	}
	if config.MTU != 0 {
		p.mtu = config.MTU
	}
	socket.Interface = p.netdev.Index
	try := func(addr netip.Addr, port uint16) bool {
		socket.Addr, p.addr = netip.AddrPortFrom(addr, port), netip.AddrPortFrom(addr.WithZone(""), port)
		link, err = udp.Open(socket)
		return err == nil
	}

	port, anyAddr := uint16(wire.Port), !config.Addr.IsValid()
	if config.Port != nil {
		port = *config.Port
	}
	for range 3 {
		if anyAddr && config.Port == nil && runtime.GOOS == "linux" && try(randomLoopback(), port) {
			return link, p, nil
		}
	}
	if port != 0 && (!anyAddr || config.Port != nil) {
		if !try(addr, port) && errors.Is(err, syscall.EADDRINUSE) {
			err = fmt.Errorf("%w; another process or the kernel's rxe has that port, so choose another addr, or port=0", err)
		}
		return link, p, err
	}
	for range bindAttempts {
		if try(addr, uint16(firstFreePort+rand.IntN(lastFreePort-firstFreePort))) {
			break
		}
	}
	return link, p, err
}

// randomLoopback stays clear of 127.0.0.0/16, where people name addresses.
func randomLoopback() netip.Addr {
	return netip.AddrFrom4([4]byte{127, byte(1 + rand.IntN(254)), byte(rand.IntN(256)), byte(1 + rand.IntN(254))})
}

func interfaceOf(addr netip.Addr) (net.Interface, error) {
	netdevs, err := net.Interfaces()
	if err != nil {
		return net.Interface{}, err
	}
	for _, netdev := range netdevs {
		if addr.IsLoopback() && netdev.Flags&net.FlagLoopback != 0 {
			if netdev.Flags&net.FlagUp == 0 {
				return netdev, fmt.Errorf("the loopback interface is down; run `ip link set %s up`", netdev.Name)
			}
			return netdev, nil
		}
		addrs, _ := netdev.Addrs() // an interface that has just gone has none
		for _, each := range addrs {
			if prefix, ok := each.(*net.IPNet); ok && prefix.IP.Equal(addr.AsSlice()) && (addr.Zone() == "" || addr.Zone() == netdev.Name) {
				return netdev, nil
			}
		}
	}
	return net.Interface{}, fmt.Errorf("%w: no network interface has the address %v", registry.ErrNoDevice, addr)
}
