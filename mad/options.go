package mad

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/verbena/verbena/mad/driver"
)

// What the zero Options mean.
const (
	DefaultTimeout  = 500 * time.Millisecond
	DefaultAttempts = 4
	DefaultWindow   = 8
)

// The limits.
const (
	maxTimeout     = time.Hour
	maxAttempts    = 1000
	maxWindow      = 4096
	maxDispatchers = 1024
	// maxWaitingRequests is how many requests of others may wait for a handler.
	maxWaitingRequests = 4096
	// maxMessage bounds an RMPP message. The node records of a subnet that uses
	// every LID take 5.5 MB.
	maxMessage = 256 << 20
)

// Options configure a port and all its agents. The zero value is ready for use.
type Options struct {
	_ [0]func() // no ==, so that any field can be added

	// PortNumber, unless it is 0, lets Open choose only the port of that number. It
	// tells apart the planes of a port, which have one GUID.
	PortNumber uint8

	// Timeout is how long to wait for an answer before sending a request again,
	// up to an hour.
	Timeout time.Duration
	// Attempts is how often a request is sent before it fails with ErrTimeout,
	// up to 1,000. One means no retry.
	Attempts int
	// Window is how many requests of one agent may be unanswered, up to 4,096.
	// Subnet management has no flow control, so a wide window loses packets.
	Window int
	// Dispatchers is how many handlers may run at a time, up to 1,024. With one,
	// the default, they run in the order in which datagrams arrived.
	Dispatchers int

	// MKey goes in subnet management requests, SMKey in those of subnet
	// administration, and VKey in those of the vendor classes 0x09 to 0x0f.
	MKey, SMKey, VKey uint64

	// Logger gets each datagram at level Debug, retries and dropped answers at
	// Info, and failures at Warn. It never gets a key or a payload. Nil logs
	// nothing.
	Logger *slog.Logger
}

func (o Options) withDefaults() (Options, error) {
	if o.Timeout < 0 || o.Timeout > maxTimeout {
		return o, fmt.Errorf("%w: Timeout is %v, and must be from 0 to %v", ErrInvalid, o.Timeout, maxTimeout)
	}
	for _, f := range []struct {
		name         string
		value, limit int
	}{{"Attempts", o.Attempts, maxAttempts}, {"Window", o.Window, maxWindow}, {"Dispatchers", o.Dispatchers, maxDispatchers}} {
		if f.value < 0 || f.value > f.limit {
			return o, fmt.Errorf("%w: %s is %d, and must be from 0 to %d", ErrInvalid, f.name, f.value, f.limit)
		}
	}
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	o.Attempts = cmp.Or(o.Attempts, DefaultAttempts)
	o.Window = cmp.Or(o.Window, DefaultWindow)
	o.Dispatchers = cmp.Or(o.Dispatchers, 1)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o, nil
}

func (o *Options) key(class Class) uint64 {
	switch {
	case class == ClassSubnet:
		return o.MKey
	case class == ClassSubnetAdmin:
		return o.SMKey
	case class.hasVendorKey():
		return o.VKey
	}
	return 0
}

// BindOption is an option of [Port.Bind].
type BindOption func(*bindConfig)

type bindConfig struct {
	oui     uint32
	methods []Method
}

// WithMethods makes the agent serve the requests of these methods. One agent on a
// port can serve each method of a class and version.
func WithMethods(methods ...Method) BindOption {
	return func(c *bindConfig) { c.methods = append(c.methods, methods...) }
}

// WithOUI names the vendor. The classes 0x30 to 0x4f need it.
func WithOUI(oui uint32) BindOption { return func(c *bindConfig) { c.oui = oui } }

func (c *bindConfig) binding(port uint8, class Class, version uint8) (driver.BindConfig, error) {
	b := driver.BindConfig{Port: port, Class: uint8(class), Version: version, OUI: c.oui}
	switch {
	case class == 0 || class > 0x4f:
		return b, fmt.Errorf("%w: the class is reserved", ErrInvalid)
	case version == 0:
		return b, fmt.Errorf("%w: class versions start at 1", ErrInvalid)
	case class.hasOUI() && (c.oui == 0 || c.oui > 0xffffff):
		return b, fmt.Errorf("%w: the class needs a vendor's OUI of 24 bits; use WithOUI", ErrInvalid)
	case !class.hasOUI() && c.oui != 0:
		return b, fmt.Errorf("%w: only the classes 0x30 to 0x4f have an OUI", ErrInvalid)
	}
	for _, method := range c.methods {
		if method.IsResponse() {
			return b, fmt.Errorf("%w: %v is a response, and only requests can be served", ErrInvalid, method)
		}
		b.Methods.Add(uint8(method))
	}
	return b, nil
}
