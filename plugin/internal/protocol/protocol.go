// Package protocol is what a host and a plugin agree on: the handshake, the gRPC
// service, and how errors and descriptors travel.
package protocol

//go:generate ./generate.sh

import (
	"context"
	"math"
	"strings"
	"unicode/utf8"

	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/verbena/verbena/plugin/internal/value"
	"github.com/verbena/verbena/registry"
)

// Version is the version of the protocol. It changes only when old and new can
// no longer work together.
const Version = 1

// Minor is a minor version of the protocol. Two programs use the lower of theirs.
// Version 1.1 has the exact form of values, and text that is not UTF-8.
type Minor uint32

// Latest is the highest minor version that this build knows.
const Latest Minor = 1

// Handshake is go-plugin's part of the agreement.
var Handshake = goplugin.HandshakeConfig{ProtocolVersion: Version, MagicCookieKey: "VERBENA_PLUGIN", MagicCookieValue: "driver"}

// Sizes in bytes. gRPC fails a call with a larger message, which would cost the plugin.
const (
	// MaxMessage is that of the largest message.
	MaxMessage = 4 << 20
	// MaxBody is that of an argument or a result. It leaves room for an error.
	MaxBody = MaxMessage - 64<<10

	maxErrorText = 48 << 10
)

// Name is the one entry of the plugin set.
const Name = "driver"

// Plugins returns the plugin set. The host has no server, and passes nil.
func Plugins(server DriverServer) goplugin.PluginSet {
	return goplugin.PluginSet{Name: &service{server: server}}
}

type service struct {
	goplugin.NetRPCUnsupportedPlugin
	server DriverServer
}

func (s *service) GRPCServer(_ *goplugin.GRPCBroker, server *grpc.Server) error {
	RegisterDriverServer(server, s.server)
	return nil
}

func (*service) GRPCClient(_ context.Context, _ *goplugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return NewDriverClient(conn), nil
}

// Text returns s as a program of that version can read it.
func (m Minor) Text(s string) []byte {
	if m == 0 {
		s = strings.ToValidUTF8(s, "\uFFFD")
	}
	return []byte(s)
}

// Carries reports whether Text leaves s as it is.
func (m Minor) Carries(s string) bool { return m > 0 || utf8.ValidString(s) }

// Codec returns the encoding of arguments and results.
func (m Minor) Codec() value.Codec { return value.Codec{Exact: m > 0} }

// EncodeInfo returns the message for info.
func (m Minor) EncodeInfo(info registry.Info) *DeviceInfo {
	rank := int64(info.Rank)
	if m == 0 {
		rank = min(max(rank, math.MinInt32), math.MaxInt32)
	}
	return &DeviceInfo{Name: m.Text(info.Name), Description: m.Text(info.Description), Hardware: info.Hardware, Rank: rank}
}

// Decode undoes [Minor.EncodeInfo].
func (i *DeviceInfo) Decode() registry.Info {
	return registry.Info{Name: string(i.GetName()), Description: string(i.GetDescription()), Hardware: i.GetHardware(), Rank: int(i.GetRank())}
}
