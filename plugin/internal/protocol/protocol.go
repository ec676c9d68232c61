// Package protocol is what a host and a plugin agree on: the handshake, the gRPC
// service, and how errors and descriptors travel.
package protocol

//go:generate ./generate.sh

import (
	"context"
	"strings"

	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/verbena/verbena/registry"
)

// Version is the version of the protocol. It changes only when old and new can
// no longer work together.
const Version = 1

// Handshake is go-plugin's part of the agreement.
var Handshake = goplugin.HandshakeConfig{ProtocolVersion: Version, MagicCookieKey: "VERBENA_PLUGIN", MagicCookieValue: "driver"}

// MaxMessage is the size of the largest message, in bytes.
const MaxMessage = 4 << 20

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

// text makes s fit for a string field, which must be UTF-8.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// EncodeInfo returns the message for info.
func EncodeInfo(info registry.Info) *DeviceInfo {
	return &DeviceInfo{Name: text(info.Name), Description: text(info.Description), Hardware: info.Hardware, Rank: int32(info.Rank)}
}

// Decode undoes [EncodeInfo].
func (i *DeviceInfo) Decode() registry.Info {
	return registry.Info{Name: i.GetName(), Description: i.GetDescription(), Hardware: i.GetHardware(), Rank: int(i.GetRank())}
}
