package rxe

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena/verbena/drivers/rxe/internal/device"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/udp"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

// options reads each option of the userspace device into its configuration.
var options = map[string]func(c *device.Config, value string) error{
	"addr": func(c *device.Config, value string) (err error) {
		c.Addr, err = netip.ParseAddr(strings.Trim(value, "[]"))
		return require(err == nil && !c.Addr.Unmap().IsUnspecified() && !c.Addr.IsMulticast(), "one IPv4 or IPv6 address of this host")
	},
	"port": func(c *device.Config, value string) error {
		if value == "auto" {
			c.AnyPort = true
			return nil
		}
		n, err := strconv.ParseUint(value, 10, 16)
		c.Port = new(uint16(n))
		return require(err == nil, "a port from 1 to 65535, 0 for any, or auto")
	},
	"mtu": func(c *device.Config, value string) error {
		n, err := strconv.Atoi(value)
		c.MTU = driver.MTUFor(n)
		return require(err == nil && c.MTU != 0 && c.MTU.Bytes() == n, "256, 512, 1024, 2048 or 4096")
	},
	"path": func(c *device.Config, value string) error {
		c.UDPOnly = value == "udp"
		return require(c.UDPOnly || value == "auto", "udp or auto")
	},
	"segment": func(c *device.Config, value string) error {
		switch value {
		case "on":
			c.Segment = new(udp.SegmentAll)
		case "off":
			c.Segment = new(udp.SegmentNone)
		}
		return require(c.Segment != nil || value == "auto", "on, off or auto")
	},
	"pcap": func(c *device.Config, value string) error {
		c.Capture = value
		return require(value != "", "the name of a file")
	},
	"rcvbuf": func(c *device.Config, value string) (err error) {
		c.ReceiveBuffer, err = strconv.Atoi(value)
		return require(err == nil && c.ReceiveBuffer >= 64<<10 && c.ReceiveBuffer <= 1<<30, "a number of bytes from 65536 to 1073741824")
	},
	"loss": func(c *device.Config, value string) (err error) {
		c.Faults.Loss, err = strconv.ParseFloat(value, 64)
		return require(err == nil && c.Faults.Loss >= 0 && c.Faults.Loss <= 1, "a share from 0 to 1, such as 0.01")
	},
	"seed": func(c *device.Config, value string) (err error) {
		c.Faults.Seed, err = strconv.ParseUint(value, 10, 64)
		return require(err == nil, "a whole number")
	},
}

func require(ok bool, want string) error {
	if ok {
		return nil
	}
	return errors.New("it must be " + want)
}

func parseSpec(spec string) (name string, config device.Config, err error) {
	keys := slices.Sorted(maps.Keys(options))
	name, given, err := registry.ParseSpec(spec, keys...)
	if err != nil {
		return "", config, err
	}
	if len(given) > 0 && name != "" && name != userName {
		return "", config, fmt.Errorf("%w: %s takes no options; only %s does", registry.ErrBadName, name, userName)
	}
	for _, key := range keys {
		if value, ok := given[key]; ok {
			if err := options[key](&config, value); err != nil {
				return "", config, fmt.Errorf("%w: %s is %q, and %w", registry.ErrBadName, key, value, err)
			}
		}
	}
	return name, config, nil
}
