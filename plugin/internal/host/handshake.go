package host

import (
	"fmt"
	"strconv"
	"strings"

	goplugin "github.com/hashicorp/go-plugin"

	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/protocol"
	"github.com/verbena/verbena/registry"
)

// checkHandshake reads go-plugin's first line before go-plugin does, to tell
// better what is wrong with it: CORE|PROTOCOL|NETWORK|ADDRESS|grpc|CERTIFICATE.
func checkHandshake(line string) error {
	parts := strings.Split(strings.TrimSpace(line), "|")
	if len(parts) < 5 || !isNumber(parts[0]) || !isNumber(parts[1]) {
		return fmt.Errorf("%w: it printed %.80q in place of a handshake", ErrNotPlugin, strings.TrimSpace(line))
	}
	switch {
	case parts[0] != strconv.Itoa(goplugin.CoreProtocolVersion):
		return fmt.Errorf("%w: it has version %s of go-plugin's handshake, and this program has version %d", ErrVersion, parts[0], goplugin.CoreProtocolVersion)
	case parts[1] != strconv.Itoa(protocol.Version):
		return fmt.Errorf("%w: it has protocol version %s, and this program has version %d", ErrVersion, parts[1], protocol.Version)
	case parts[4] != string(goplugin.ProtocolGRPC):
		return fmt.Errorf("%w: it speaks %.80q, not gRPC", ErrNotPlugin, parts[4])
	case len(parts) > 5 && parts[5] != "": // go-plugin panics on a certificate that it has not asked for
		return fmt.Errorf("%w: it asks for TLS", ErrNotPlugin)
	}
	return nil
}

func isNumber(text string) bool {
	_, err := strconv.Atoi(text)
	return err == nil
}

func checkDescription(about *protocol.DescribeReply) error {
	if layout := about.GetRingLayout(); layout < 1 || layout > bridge.RingLayout {
		return fmt.Errorf("%w: it has ring layout version %d, and this program has version %d", ErrVersion, layout, bridge.RingLayout)
	}
	if minor := protocol.Minor(about.GetMinorVersion()); minor > protocol.Latest {
		return fmt.Errorf("%w: it insists on protocol version %d.%d, and this program has version %[2]d.%[4]d", ErrVersion, protocol.Version, minor, protocol.Latest)
	}
	if name := about.GetDriver(); name == "" || strings.ContainsAny(name, ":,= \t\n") {
		return fmt.Errorf("%w: %w: its driver is called %q", ErrNotPlugin, registry.ErrBadName, name)
	}
	return nil
}
