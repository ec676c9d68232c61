package device

import (
	"fmt"
	"os"

	"github.com/verbena/verbena/drivers/rxe/internal/roce"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

// localACKDelay stands for 16.8 ms: an ACK can wait for two attendIntervals, and
// for the scheduler.
const localACKDelay = 12

func (d *Device) queryDevice(driver.Handle) (driver.DeviceAttr, error) {
	attr := driver.DeviceAttr{
		Firmware: "1.0.0", NodeGUID: d.GUID(), SystemImageGUID: d.GUID(), Ports: 1,
		Caps: driver.DeviceBadPKeyCounter | driver.DeviceBadQKeyCounter | driver.DeviceCurrentQPState | driver.DeviceSystemImageGUID |
			driver.DeviceRNRNAK | driver.DeviceResizeSRQ | driver.DeviceMemoryWindow | driver.DeviceMemoryWindowType2B | driver.DeviceExtendedRC,
		Features: driver.FeatureRC | driver.FeatureUC | driver.FeatureUD | driver.FeatureRegister | driver.FeatureResizeCQ | driver.FeatureSQD,
		Opcodes:  driver.Transport{Like: driver.RC}.Opcodes(), Atomics: driver.AtomicDevice,

		MaxPD: roce.MaxPD, MaxMR: roce.MaxMR, MaxMRSize: roce.MaxMRSize, PageSizes: -uint64(os.Getpagesize()),
		MaxMW: roce.MaxMW, MaxAH: roce.MaxAH, MaxPKeys: 1, MaxCQ: roce.MaxCQ, MaxCQDepth: roce.MaxCQDepth,
		MaxQP: roce.MaxQP, MaxQPDepth: roce.MaxQPDepth, MaxSGE: roce.MaxSGE, MaxReadSGE: roce.MaxSGE,
		MaxInline: roce.MaxInline, MaxInitiatorDepth: roce.MaxReadDepth, MaxResponderResources: roce.MaxReadDepth,
		TotalResponderResources: roce.MaxQP * roce.MaxReadDepth,
		MaxSRQ:                  roce.MaxSRQ, MaxSRQDepth: roce.MaxSRQDepth, MaxSRQSGE: roce.MaxSGE,
		CompletionVectors: 1, LocalACKDelay: localACKDelay,
	}
	if d.hasMulticast() {
		attr.MaxMulticastGroups, attr.MaxMulticastQPsPerGroup = roce.MaxGroups, roce.MaxQPsInGroup
		attr.TotalMulticastAttachments = roce.MaxGroups * roce.MaxQPsInGroup
	}
	return get(d, func() (driver.DeviceAttr, error) { return attr, nil })
}

// onPort is get for a query of a port.
func onPort[T any](d *Device, port uint8, query func() (T, error)) (T, error) {
	return get(d, func() (value T, err error) {
		if port != 1 {
			return value, fmt.Errorf("%w: there is no port %d; the device has only port 1", driver.ErrInvalid, port)
		}
		return query()
	})
}

func (d *Device) queryPort(_ driver.Handle, port uint8) (driver.PortAttr, error) {
	return onPort(d, port, func() (driver.PortAttr, error) {
		attr := driver.PortAttr{
			State: driver.PortActive, PhysicalState: driver.PhysicalLinkUp, LinkLayer: driver.LinkEthernet,
			MaxMTU: driver.MTU4096, ActiveMTU: d.place.mtu, Width: driver.Width1X, Speed: driver.SpeedSDR,
			Caps: driver.PortCapCM | driver.PortCapIPBasedGIDs, MaxMessage: roce.MaxMessage,
			GIDTableLen: 1, PKeyTableLen: 1, GRHRequired: true, MaxVLs: 1,
		}
		attr.BadPKeys, attr.BadQKeys = d.engine.BadKeys()
		if d.Addr().Port() != wire.Port {
			attr.UDPPort = d.Addr().Port()
		}
		return attr, nil
	})
}

func (d *Device) queryGIDs(_ driver.Handle, port uint8) ([]driver.GIDEntry, error) {
	return onPort(d, port, func() ([]driver.GIDEntry, error) {
		return []driver.GIDEntry{{GID: driver.GIDFromAddr(d.Addr().Addr()), Type: driver.GIDRoCEv2, Netdev: d.place.netdev.Name}}, nil
	})
}

func (d *Device) queryPKey(_ driver.Handle, port uint8, index int) (uint16, error) {
	return onPort(d, port, func() (uint16, error) {
		if index != 0 {
			return 0, fmt.Errorf("%w: there is no P_Key at index %d; the table has only index 0", driver.ErrInvalid, index)
		}
		return wire.DefaultPKey, nil
	})
}

func (d *Device) queryCounters(_ driver.Handle, port uint8) (driver.Counters, error) {
	return onPort(d, port, func() (driver.Counters, error) {
		c := d.engine.Counters()
		d.network.AddCounters(c)
		for _, group := range d.groups {
			group.AddCounters(c)
		}
		d.local.AddCounters(c)
		c["drop_injected"], c["drop_management"] = d.impair.dropped, d.mads.dropped
		c["progress_rounds"] = uint64(d.pace.rounds)
		if d.capture != nil {
			c["pcap_errors"] = d.capture.errors
		}
		return c, nil
	})
}

// Counters returns the counters of the port.
func (d *Device) Counters() (driver.Counters, error) { return d.queryCounters(nil, 1) }
